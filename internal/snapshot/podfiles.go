package snapshot

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/statefile"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

const (
	// trustPeriod is how long an ADD trusts the agent's labels for a pod that has
	// just come to the node. Most pods start sooner. One that has waited longer
	// may have been relabelled, and the agent may not know yet.
	trustPeriod = 3 * time.Second
	// maxRemembered is the number of pods above which the oldest without a lease are forgotten.
	maxRemembered = 512
)

// A podRecord is a Pod and its Namespace, either of which may not have been read.
type podRecord struct {
	Pod       *cluster.Metadata `json:"pod,omitempty"`
	Namespace *cluster.Metadata `json:"namespace,omitempty"`
	Seen      time.Time         `json:"seen,omitzero"`
}

func (r podRecord) isEmpty() bool { return r.Pod == nil && r.Namespace == nil }

func (r podRecord) isRecent() bool {
	age := time.Since(r.Seen)
	return age >= 0 && age < trustPeriod
}

// over fills what r lacks from an older record.
func (r podRecord) over(older podRecord) podRecord {
	return podRecord{Pod: cmp.Or(r.Pod, older.Pod), Namespace: cmp.Or(r.Namespace, older.Namespace)}
}

// WatchedPods is what the agent knows of the pods on its node. It has a file of
// its own, which only an ADD that needs labels reads.
type WatchedPods struct {
	// Starting pods are trusted for a moment. Running ones serve only in an outage.
	Starting map[string]podRecord `json:"starting,omitempty"`
	Running  map[string]podRecord `json:"running,omitempty"`
	Written  time.Time            `json:"written"`
}

// NewWatchedPods returns an empty list.
func NewWatchedPods() WatchedPods {
	return WatchedPods{Starting: map[string]podRecord{}, Running: map[string]podRecord{}}
}

// AddStarting adds a pod that the agent first saw at some time. Its namespace
// must have been read consistently since then, or be nil.
func (w WatchedPods) AddStarting(pod cluster.Metadata, namespace *cluster.Metadata, seen time.Time) {
	w.Starting[keyOf(pod)] = podRecord{&pod, namespace, seen}
}

// AddRunning adds a pod that has an address. Its namespace may be nil.
func (w WatchedPods) AddRunning(pod cluster.Metadata, namespace *cluster.Metadata) {
	w.Running[keyOf(pod)] = podRecord{Pod: &pod, Namespace: namespace}
}

func keyOf(pod cluster.Metadata) string {
	return podKey(alloc.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
}

// podKey is a file name, whatever the runtime has passed.
func podKey(pod alloc.Pod) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", pod.Namespace, pod.Name, pod.UID)))
}

// PublishPods replaces the agent's list of pods.
func (a *API) PublishPods(pods WatchedPods) error {
	file := a.cache.watchedPods()
	pods.Written = time.Now()
	if err := file.Write(pods); err != nil {
		_ = os.Remove(file.Path) // It is outdated. If this fails too, it is still trusted only for a moment.
		return err
	}
	return nil
}

func (c cache) watchedPods() statefile.File[WatchedPods] {
	return statefile.File[WatchedPods]{Path: c.file.Path + ".pods", Version: 1}
}

func (c cache) remembered(pod alloc.Pod) statefile.File[podRecord] {
	return statefile.File[podRecord]{Path: filepath.Join(filepath.Dir(c.file.Path), "labels", podKey(pod)), Version: 1}
}

func (c cache) remember(pod alloc.Pod, record podRecord, holders func() ([]alloc.Pod, error)) error {
	file := c.remembered(pod)
	dir := filepath.Dir(file.Path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := file.Write(record); err != nil {
		return errors.Join(err, os.RemoveAll(file.Path))
	}
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) <= maxRemembered {
		return err
	}
	keep, err := holders()
	if err != nil {
		return err
	}
	return forget(dir, entries, keep)
}

// forget leaves the pods to keep, and the latest of the others, which may be
// between one sandbox and the next.
func forget(dir string, entries []os.DirEntry, keep []alloc.Pod) (err error) {
	kept := map[string]bool{}
	for _, pod := range keep {
		kept[podKey(pod)] = true
	}
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !kept[entry.Name()] {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range others[min(len(others), maxRemembered/4):] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, info.Name())))
	}
	return err
}
