package install

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
)

// Install edits the network's own file, because Multus rewrites its file
// whenever it starts. Thick Multus reads the network's file at each ADD. Thin
// Multus has a copy, whose ipam object the functions here keep equal to the file's.

// behindMultus names the file of the default network if the named one is
// Multus's and that can be found. Otherwise it returns name.
func (l Layout) behindMultus(name string) string {
	m, ok := conflist.LoadMultus(l.conf(name))
	if !ok {
		return name
	}
	paths, _ := conflist.Files(l.ConfDir) // It has just been listed.
	for _, path := range paths {
		if file := filepath.Base(path); file != name && l.delegatesTo(m, file) {
			return file
		}
	}
	return name
}

// delegatesTo reports whether the named file is Multus's default network.
func (l Layout) delegatesTo(m conflist.Multus, name string) bool {
	switch {
	case len(m.Delegates) > 0:
		copied, _ := parseDocument([]byte(m.Delegates[0]))
		return l.isCopyOf(copied, name)
	case m.Program == conflist.MultusShim:
		return strings.HasSuffix(m.ClusterNetwork, "/"+name)
	}
	return filepath.Clean(m.ClusterNetwork) == l.conf(name)
}

// isCopyOf reports whether a delegate is the named file as it is, or as it was
// before the switch. The same network name is not enough: another network that
// got the file's ipam object would lose its pods' leases or their subnet.
func (l Layout) isCopyOf(copied document, name string) bool {
	current, _ := readDocument(l.conf(name))
	return slices.ContainsFunc([]document{current, l.original(name)}, func(d document) bool {
		same := func(path string) bool {
			a, b := copied.get(path), d.get(path)
			return !a.Exists() && !b.Exists() || sameJSON(a.Raw, b.Raw)
		}
		return d.text != "" && copied.networkName() == d.networkName() && same("type") && same("ipam.dataDir") &&
			(copied.isOurs() || same("ipam.ranges") && same("ipam.subnet"))
	})
}

func (d document) networkName() string { return gjson.Get(d.text, "name").Str }

// checkNotMultus says why the file behind Multus's was not found.
func (l Layout) checkNotMultus(name string) error {
	m, ok := conflist.LoadMultus(l.conf(name))
	switch {
	case !ok:
		return nil
	case len(m.Delegates) > 0:
		return fmt.Errorf("the default network %q of Multus matches no file in %q; restart Multus's pod if the file has changed, or else create the file and run Multus without --rename-conf-file",
			document{text: m.Delegates[0]}.networkName(), l.ConfDir)
	}
	return fmt.Errorf("the clusterNetwork %q of Multus is not a file in %q; name the network's file with --conf, or set ipam.type in its NetworkAttachmentDefinition",
		m.ClusterNetwork, l.ConfDir)
}

// A multusFile is one of Multus's files, with the changes that a job has collected.
type multusFile struct {
	conflist.Multus
	path string
	mode fs.FileMode
}

// multusFiles may return two, as thin Multus leaves its conf behind when a
// newer cniVersion makes it write a conflist.
func (j *job) multusFiles(l Layout) (files []multusFile) {
	paths, _ := conflist.Files(l.ConfDir) // The caller has failed already if it cannot be listed.
	for _, path := range paths {
		m, ok := conflist.LoadMultus(path)
		if data, changed := j.pending(path); changed {
			m, ok = conflist.ParseMultus(data)
		}
		if info, err := os.Stat(path); ok && err == nil {
			files = append(files, multusFile{m, path, info.Mode().Perm()})
		}
	}
	return files
}

// pending returns what the job is about to put in a file.
func (j *job) pending(path string) (data []byte, changed bool) {
	for _, c := range slices.Backward(j.Changes[j.committed:]) {
		if c.Path == path {
			return c.data, true
		}
	}
	return nil, false
}

// updateCopies gives Multus's copies of the named file the ipam object in text,
// which is the file's new content. It passes on nothing that the plugin would refuse.
func (j *job) updateCopies(l Layout, name string, text []byte) error {
	if _, err := conflist.Parse(l.conf(name), text); err != nil {
		return nil //nolint:nilerr // The copy works, and status reports the file.
	}
	return j.setCopies(l, text, func(copied document) bool { return l.isCopyOf(copied, name) })
}

func (j *job) setCopies(l Layout, text []byte, wanted func(copied document) bool) error {
	source, err := parseDocument(text)
	if err != nil {
		return nil //nolint:nilerr // It has no ipam object to pass on.
	}
	ipam := source.get("ipam|@ugly").Raw
	for _, file := range j.multusFiles(l) {
		was, changed := string(file.Bytes()), false
		for i, delegate := range file.Delegates {
			copied, err := parseDocument([]byte(delegate))
			if err != nil || sameJSON(copied.get("ipam").Raw, ipam) || !wanted(copied) {
				continue
			}
			if copied.set("ipam", ipam); copied.err == nil {
				copied.err = file.SetDelegate(i, copied.text)
			}
			if copied.err != nil {
				return fmt.Errorf("%q: %w", file.path, copied.err)
			}
			changed = true
		}
		if changed {
			j.basedOn(file.path, was)
			j.write(file.path, file.Bytes(), file.mode)
		}
	}
	return nil
}

// multusNeeds reports whether Multus would start no pod without the named file.
func (j *job) multusNeeds(l Layout, name string) bool {
	return slices.ContainsFunc(j.multusFiles(l), func(f multusFile) bool { return l.delegatesTo(f.Multus, name) })
}

// revertCopies switches Multus's copies back to host-local. Each gets the ipam
// object of its reverted file, or of the backup if Multus has renamed the file.
func (j *job) revertCopies(l Layout, installed record) error {
	paths, err := conflist.Files(l.ConfDir)
	if err != nil {
		return err
	}
	sources := map[string]string{}
	for name := range installed {
		sources[name] = l.backup(name)
	}
	for _, path := range paths {
		sources[filepath.Base(path)] = path
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		text, changed := j.pending(sources[name])
		if !changed {
			d, _ := readDocument(sources[name])
			text = []byte(d.text)
		}
		if d, err := parseDocument(text); err != nil || d.isOurs() || !d.hasRanges() {
			continue
		}
		if err := j.setCopies(l, text, func(copied document) bool { return copied.isOurs() && l.isCopyOf(copied, name) }); err != nil {
			return err
		}
	}
	return nil
}
