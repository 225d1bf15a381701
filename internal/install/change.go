package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/atomicfile"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

const (
	programMode fs.FileMode = 0o755
	confMode    fs.FileMode = 0o644
	privateMode fs.FileMode = 0o600
)

// A Report says what was done to the node or, in a dry run, what would be.
type Report struct {
	// Selection says where the node's next pod would get its addresses.
	Selection string   `json:"selection,omitempty"`
	Changes   []Change `json:"changes,omitempty"`
	// Notes are what the operator should know, or has yet to do. Any lines after
	// a note's first are its cause, or a list.
	Notes []string `json:"notes,omitempty"`
}

// An Action is what happens to a file.
type Action string

// The actions.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Remove  Action = "remove"
)

// A Change is an action on one file.
type Change struct {
	Action Action `json:"action"`
	Path   string `json:"path"`

	data []byte
	mode fs.FileMode
}

// A job collects changes, and makes none until it is told to commit.
type job struct {
	Report
	dryRun    bool
	committed int
	// basis has, by path, the text that the changes were worked out from.
	basis map[string]string
}

// basedOn makes a commit fail unless a file still has the text, which is empty
// for a missing file. A network's provider does not take our lock, and may write
// its file while we wait for the API server.
func (j *job) basedOn(path, text string) {
	if j.basis == nil {
		j.basis = map[string]string{}
	}
	if _, known := j.basis[path]; !known {
		j.basis[path] = text
	}
}

func (j *job) checkBasis() error {
	for path, was := range j.basis {
		if now, _ := textfile.Read(path, maxConfSize); string(now) != was {
			return fmt.Errorf("another program has just changed %q, so it was not overwritten; run the command again", path)
		}
	}
	return nil
}

func (j *job) notef(format string, args ...any) {
	j.Notes = append(j.Notes, fmt.Sprintf(format, args...))
}

// noteList adds a note with one item on each further line, if there are any items.
func (j *job) noteList(text string, items []string) {
	if len(items) > 0 {
		j.notef("%s:\n%s", text, strings.Join(items, "\n"))
	}
}

func (j *job) write(path string, data []byte, mode fs.FileMode) {
	if !upToDate(path, data, mode) {
		action := Create
		if exists(path) {
			action = Replace
		}
		j.Changes = append(j.Changes, Change{Action: action, Path: path, data: data, mode: mode})
	}
}

func (j *job) remove(path string) {
	if exists(path) {
		j.Changes = append(j.Changes, Change{Action: Remove, Path: path})
	}
}

// commit makes the changes collected since the last commit, in their order.
func (j *job) commit() error {
	for ; j.committed < len(j.Changes) && !j.dryRun; j.committed++ {
		if err := j.commitOne(j.Changes[j.committed]); err != nil {
			j.Changes = j.Changes[:j.committed]
			return err
		}
	}
	return nil
}

func (j *job) commitOne(c Change) error {
	if err := j.checkBasis(); err != nil {
		return err
	}
	if err := c.apply(); err != nil {
		return fmt.Errorf("cannot %s %q: %w; fix that and run the command again", c.Action, c.Path, err)
	}
	delete(j.basis, c.Path)
	return nil
}

func (c Change) apply() error {
	if c.Action == Remove {
		return os.RemoveAll(c.Path)
	}
	dir, dirMode := filepath.Dir(c.Path), fs.FileMode(0o755)
	if c.mode == privateMode {
		dirMode = 0o700
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, dirMode)); err != nil {
		return err
	}
	return atomicfile.Write(c.Path, c.data, c.mode)
}

func upToDate(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) {
		return false
	}
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, data)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
