package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"hansa/federation/prices"
	"hansa/internal/config"
	"hansa/internal/private"
)

// pricesPath returns the file of the operator's changes to the price table.
func pricesPath(settings string) string { return filepath.Join(filepath.Dir(settings), "prices.csv") }

func readPrices(path string) (prices.Table, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, &config.Error{Err: err}
	}
	defer f.Close()
	var table prices.Table
	text, err := io.ReadAll(io.LimitReader(f, config.MaxSize+1))
	if err == nil {
		table, err = prices.Parse(text)
	}
	if err != nil {
		return nil, &config.Error{Err: fmt.Errorf("%s: %w", path, err)}
	}
	return table, nil
}

// LoadPrices returns the price table of the server whose settings are at a path.
func LoadPrices(settings string) (prices.Table, error) {
	changes, err := readPrices(pricesPath(settings))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return prices.List().With(changes), nil
}

// ImportPrices lays a file's rows over a server's price table, if its settings then load. Only what
// differs from the built-in table is kept, and returned, so that a new release can update the rest.
func ImportPrices(settings, file string) (prices.Table, error) {
	imported, err := readPrices(file)
	if err != nil {
		return nil, err
	}
	table, err := LoadPrices(settings)
	if err != nil {
		return nil, err
	}
	table = table.With(imported)
	if _, err := load(settings, table); err != nil {
		return nil, fmt.Errorf("nothing was imported, as the settings would not load: %w", err)
	}
	changes := table.Without(prices.List())
	return changes, private.WriteFile(pricesPath(settings), changes.CSV())
}
