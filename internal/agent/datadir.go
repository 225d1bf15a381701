package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
)

// dataDirInterval is how soon a wipe of the data directory is noticed.
const dataDirInterval = 2 * time.Second

var errDataDirLost = errors.New("the host has deleted or moved the directory that is mounted as ipam.dataDir")

// mountedFrom returns the directory, within its own file system, that is mounted
// at or nearest above path. The kernel changes that name when the directory is
// moved, and ends it in "//deleted" when it is deleted.
func mountedFrom(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/"), false
	})
	var nearest mountinfo.Info
	for _, m := range mounts {
		if len(m.Mountpoint) >= len(nearest.Mountpoint) {
			nearest = *m
		}
	}
	return nearest.Root, err
}

// checkDataDir ends the agent once the host has deleted or moved the directory
// that is mounted in its pod, since only a new container gets a new mount. The
// old directory lacks the new leases, so the agent would return blocks that have pods.
func (r *runner) checkDataDir(context.Context) error {
	source, err := mountedFrom(r.conf.DataDir)
	if err != nil {
		return err
	}
	if source != r.dataDirSource || strings.HasSuffix(source, "//deleted") {
		err = fmt.Errorf("%w %q; start the agent again, as the kubelet does, to mount the new one", errDataDirLost, r.conf.DataDir)
		r.exit(err)
	}
	return err
}
