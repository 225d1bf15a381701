package cni_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// pack saves a directory with its times to the nanosecond, which the plugin
// goes by and git would lose. It replaces no archive.
func pack(archive, dir string) error {
	file, err := os.OpenFile(archive, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	w := tar.NewWriter(zipped)
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
		if entry.IsDir() {
			header.Typeflag = tar.TypeDir
			return w.WriteHeader(header)
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		header.Size = int64(len(content))
		if err := errors.Join(err, w.WriteHeader(header)); err != nil {
			return err
		}
		_, err = w.Write(content)
		return err
	})
	return errors.Join(err, w.Close(), zipped.Close(), file.Close())
}

func unpack(archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	var headers []*tar.Header
	for r := tar.NewReader(unzipped); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = extract(filepath.Join(dir, header.Name), header.FileInfo().Mode(), r)
		}
		if err != nil {
			return err
		}
		headers = append(headers, header)
	}
	// Times come last, as each new file changes its directory's.
	for _, header := range headers {
		if err := os.Chtimes(filepath.Join(dir, header.Name), header.ModTime, header.ModTime); err != nil {
			return err
		}
	}
	return nil
}

func extract(path string, mode fs.FileMode, r io.Reader) error {
	if mode.IsDir() {
		return os.Mkdir(path, mode.Perm())
	}
	content, err := io.ReadAll(r)
	return errors.Join(err, os.WriteFile(path, content, mode))
}
