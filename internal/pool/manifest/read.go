// Package manifest reads Kubernetes objects from YAML and JSON files, as
// people write them and as kubectl prints them. Input that could mean two
// things is refused with its file, line and cause.
package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

// maxBytes bounds all the files of one Read together.
const maxBytes = 16 << 20

// File is the content of a manifest file.
type File struct {
	Path string
	Data []byte
}

// Read returns the files at paths, each once however many links lead to it. A
// directory stands for the .yaml, .yml and .json files directly in it, by
// name, without the hidden ones.
func Read(paths ...string) ([]File, error) {
	var files []File
	seen := map[string]bool{}
	budget := int64(maxBytes)
	for _, path := range paths {
		names, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			target, err := resolve(name)
			if err != nil {
				return nil, fmt.Errorf("following %q: %w", name, err)
			}
			if seen[target] {
				continue
			}
			seen[target] = true

			data, err := textfile.Read(name, budget)
			if errors.Is(err, textfile.ErrTooLarge) {
				return nil, fmt.Errorf("%q takes the manifests past the limit of %d MiB; remove the objects that this node does not need", name, maxBytes>>20)
			}
			if err != nil {
				return nil, err
			}
			budget -= int64(len(data))
			files = append(files, File{Path: name, Data: data})
		}
	}
	return files, nil
}

// expand returns the files that path stands for.
func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() && isManifest(entry.Name()) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	return names, nil
}

// isManifest goes by the extension, which rules out backups such as a.yaml~
// and a.yaml.bak. The prefixes mark editors' lock files and the inner
// directories of a ConfigMap volume.
func isManifest(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return !strings.ContainsAny(name[:1], ".#~")
	}
	return false
}

func resolve(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
