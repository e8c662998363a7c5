package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"hansa/federation"
	"hansa/internal/config"
)

// SitesFolder is beside the main file, and holds more files of sites and agreements.
const SitesFolder = "sites"

// A siteFile is one of them, and where its entries start in the whole lists.
type siteFile struct {
	*config.File
	first map[string]int
}

// loadSites adds the folder's sites and agreements, and returns the paths to watch.
func (s *Settings) loadSites(dir string) (paths []string, err error) {
	folder := filepath.Join(dir, SitesFolder)
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, &config.Error{Err: err}
	}
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); name[0] == '.' || filepath.Ext(name) != ".yaml" && filepath.Ext(name) != ".yml" {
			continue
		}
		var more struct {
			Sites      []federation.Site      `yaml:"sites"`
			Agreements []federation.Agreement `yaml:"agreements"`
		}
		paths = append(paths, filepath.Join(folder, entry.Name()))
		file, err := config.Load(paths[len(paths)-1], &more)
		if err == nil {
			err = file.RefuseBlanks("agreements[")
		}
		if err != nil {
			return nil, err
		}
		s.siteFiles = append(s.siteFiles, siteFile{file, map[string]int{"sites": len(s.Sites), "agreements": len(s.Agreements)}})
		s.Sites, s.Agreements = append(s.Sites, more.Sites...), append(s.Agreements, more.Agreements...)
	}
	return append(paths, folder), nil
}

var listEntry = regexp.MustCompile(`^(sites|agreements)\[(\d+)\](.*)`)

// locate adds the file and line to a mistake, which may be nil, in the merged settings.
func (s *Settings) locate(main *config.File, err error) error {
	mistake, ok := errors.AsType[*config.Error](err)
	if !ok {
		return main.Locate(err)
	}
	at := listEntry.FindStringSubmatch(mistake.Path)
	for i := len(s.siteFiles) - 1; i >= 0 && at != nil; i-- {
		index, _ := strconv.Atoi(at[2])
		if file := s.siteFiles[i]; index >= file.first[at[1]] {
			return file.Locate(&config.Error{Path: fmt.Sprintf("%s[%d]%s", at[1], index-file.first[at[1]], at[3]), Err: mistake.Err})
		}
	}
	return main.Locate(err)
}
