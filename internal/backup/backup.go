// Package backup copies a server's databases to a folder of SQLite files, and back.
//
// The mark that holds a restored database is written into the backup itself, so it
// is there however the files come to be used.
package backup

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"hansa/internal/database"
	"hansa/internal/private"
	"hansa/internal/seal"
)

//go:embed migrations
var migrations embed.FS

const manifestName = "backup.json"

// A Manifest is written last, and says what a whole backup holds.
type Manifest struct {
	Made      time.Time         `json:"made"`
	MasterKey string            `json:"master_key"` // its fingerprint
	SHA256    map[string]string `json:"sha256"`     // by file
}

// A Part is one of the server's databases, and the name of its file in a backup.
type Part struct {
	File string
	DB   *database.DB
}

// Migrate creates or updates the table of the mark.
func Migrate(ctx context.Context, db *database.DB) error {
	return db.Migrate(ctx, "backup", migrations)
}

// Write makes the folder dir, which appears whole or not at all.
func Write(ctx context.Context, dir string, parts []Part, box *seal.Box, progress func(rows int)) (m Manifest, err error) {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return m, errors.Join(err, fmt.Errorf("%s exists; name a new folder", dir))
	}
	dir = filepath.Clean(dir)
	unfinished, err := os.MkdirTemp(filepath.Dir(dir), ".hansa-backup-")
	if err != nil {
		return m, err
	}
	defer func() { _ = os.RemoveAll(unfinished) }()
	m = Manifest{Made: time.Now().UTC().Truncate(time.Second), MasterKey: box.Fingerprint(), SHA256: map[string]string{}}
	for _, part := range parts {
		file := filepath.Join(unfinished, part.File)
		if err := writeFile(ctx, part.DB, file, m.Made, progress); err != nil {
			return m, fmt.Errorf("back up %s: %w", part.File, err)
		}
		if m.SHA256[part.File], err = digest(file); err != nil {
			return m, err
		}
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err == nil {
		err = private.WriteFile(filepath.Join(unfinished, manifestName), append(text, '\n'))
	}
	if err != nil {
		return m, err
	}
	return m, os.Rename(unfinished, dir)
}

func writeFile(ctx context.Context, from *database.DB, file string, made time.Time, progress func(int)) error {
	to, err := database.Open(ctx, file)
	if err != nil {
		return err
	}
	err = from.CopyTo(ctx, to, progress, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO restored VALUES ($1)`, made.UnixMilli())
		return err
	})
	if err == nil {
		// Closing would do this too, but says nothing if the disk is full.
		_, err = to.Exec(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	return errors.Join(err, to.Close())
}

func digest(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// readManifest also checks that box is the one that opens the backup.
func readManifest(dir string, box *seal.Box) (m Manifest, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	switch {
	case err != nil:
		return m, fmt.Errorf("%s is not a folder that `hansa backup` made: %w", dir, err)
	case m.MasterKey != box.Fingerprint():
		return m, errors.New("the master key is not the one that the backed-up server had; put that one in its place")
	}
	return m, nil
}

func damaged(file string, err error) error {
	return errors.Join(fmt.Errorf("%s in the backup is damaged", file), err)
}

// CopyTables gives another folder the files of the backup in dir, with their tables and none of their rows.
func CopyTables(ctx context.Context, dir, to string, box *seal.Box) error {
	m, err := readManifest(dir, box)
	if err != nil {
		return err
	}
	for file := range m.SHA256 {
		empty, err := database.Open(ctx, filepath.Join(to, filepath.Base(file)))
		if err != nil {
			return err
		}
		err = read(filepath.Join(dir, file), func(from *database.DB) error { return from.CopyTablesTo(ctx, empty) })
		if err := errors.Join(err, empty.Close()); err != nil {
			return damaged(file, err)
		}
	}
	return nil
}

func read(file string, use func(*database.DB) error) error {
	db, err := database.OpenBackup(file)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// Restore fills empty databases from the backup in dir. After a failure it can be run again.
func Restore(ctx context.Context, dir string, parts []Part, box *seal.Box, progress func(rows int)) (Manifest, error) {
	m, err := readManifest(dir, box)
	if err != nil {
		return m, err
	}
	var due []Part
	for _, part := range parts {
		if sum, err := digest(filepath.Join(dir, part.File)); err != nil || sum != m.SHA256[part.File] {
			return m, damaged(part.File, err)
		}
		if empty, err := part.DB.Empty(ctx); err != nil {
			return m, err
		} else if empty {
			due = append(due, part)
		} else if made, _ := Held(ctx, part.DB); !made.Equal(m.Made) {
			return m, fmt.Errorf("the database for %s holds data, which a restore never replaces; move it away, or name a new one under `database`", part.File)
		}
	}
	for _, part := range due {
		if err := read(filepath.Join(dir, part.File), func(from *database.DB) error {
			return from.CopyTo(ctx, part.DB, progress, func(*database.Tx) error { return nil })
		}); err != nil {
			return m, fmt.Errorf("restore %s: %w", part.File, err)
		}
	}
	return m, nil
}

// Held returns when a restored database was backed up, until it is released. Otherwise it returns the zero time.
func Held(ctx context.Context, db *database.DB) (time.Time, error) {
	var made int64
	switch err := db.QueryRow(ctx, `SELECT backed_up FROM restored ORDER BY backed_up LIMIT 1`).Scan(&made); {
	case errors.Is(err, sql.ErrNoRows):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, err
	}
	return time.UnixMilli(made).UTC(), nil
}

// Release has void end what must not outlive a restore, and lifts the hold. It reports whether there was one.
func Release(ctx context.Context, db *database.DB, void func(context.Context, *database.Tx) error) (held bool, err error) {
	err = db.Tx(ctx, func(tx *database.Tx) error {
		if held, err = database.Changed(ctx, tx, `DELETE FROM restored`); !held || err != nil {
			return err
		}
		return void(ctx, tx)
	})
	return held, err
}
