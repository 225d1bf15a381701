package diskmap

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (o Options) open(path string, flag int) (File, int64, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	var file File = dataFile{f}
	if o.Wrap != nil {
		file = o.Wrap(file)
	}
	return file, info.Size(), nil
}

// dataFile syncs data without timestamps, which spares the file system a
// journal commit of its own.
type dataFile struct{ *os.File }

func (f dataFile) Sync() error {
	if err := unix.Fdatasync(int(f.Fd())); err != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}
