package lease

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// Probe reports what would keep every ADD from writing, and changes nothing.
// It ignores a full disk and a busy lock, as either may pass by itself.
func (s Store) Probe(ctx context.Context) error {
	for _, dir := range []string{netconf.NodeDir(s.DataDir), s.dir(s.Network).Path} {
		if err := checkWritable(dir); err != nil {
			return err
		}
	}
	err := s.db().View(filelock.WithoutWaiting(ctx), func(*alloc.Tx) error { return nil })
	if filelock.IsBusy(err) {
		return nil
	}
	return err
}

// checkWritable judges a missing directory by the one that it would be made in.
func checkWritable(dir string) error {
	err := unix.Access(dir+"/.", unix.W_OK)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return checkWritable(parent)
	}
	if err != nil {
		return &fs.PathError{Op: "write to", Path: dir, Err: err}
	}
	return nil
}
