package install

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/pkg/version"
	"github.com/tidwall/sjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
)

// defaultConflist uses ptp because, unlike bridge, it serves every kind of pool.
//
//go:embed default.conflist
var defaultConflist []byte

// A Template is the network for a node that has none. Its zero value is the
// built-in one.
type Template struct {
	// File, if set, replaces the built-in conflist.
	File       string
	CNIVersion string
	// Masquerade hides pods behind the node's address.
	Masquerade bool
}

func (t Template) document() (document, error) {
	d, err := parseDocument(defaultConflist)
	if t.File != "" {
		d, err = readDocument(t.File)
	}
	switch {
	case err != nil:
		return document{}, err
	case d.plugin == "":
		return document{}, fmt.Errorf(`%q is not a conflist; put its plugin in a "plugins" list`, t.File)
	case t.CNIVersion != "" && !slices.Contains(version.All.SupportedVersions(), t.CNIVersion):
		return document{}, fmt.Errorf("%q is not a CNI version; use one of %s", t.CNIVersion, version.All.SupportedVersions())
	case t.CNIVersion != "":
		d.text, d.err = sjson.Set(d.text, "cniVersion", t.CNIVersion)
	}
	d.mode = confMode
	if t.Masquerade {
		d.set("ipMasq", "true")
	}
	return d, nil
}

// A target is the file to install into.
type target struct {
	name string
	// onDisk is the file as it was read, or nil.
	onDisk []byte
	// base is what the settings go into.
	base document
	// onHostLocal says that the file has yet to be switched, and needs a backup.
	onHostLocal bool
	// last is what the last install set in it.
	last Settings
	// inMultus says that the file is Multus's, and that base is its copy of a
	// switched network whose own file is gone.
	inMultus bool
}

// findTarget returns the pods' network, or the one that is to become it.
func (in Installer) findTarget(ctx context.Context, j *job, installed record) (target, error) {
	first, err := in.podNetwork()
	if err != nil && in.Conf == "" {
		return target{}, err
	}
	name := cmp.Or(in.Conf, in.installedBehind(first, installed), first)
	if in.Conf == "" && name != first {
		j.notef("the runtime gives pods %q, so they use %q only if the first delegates to it", in.conf(first), in.conf(name))
	}
	if name == "" && in.SwitchOnly {
		return target{}, fmt.Errorf("%q has no network to switch; install the network provider first, or leave out --switch-only", in.ConfDir)
	}
	if copied, ok := conflist.OurCopy(in.conf(name)); ok {
		base, err := parseDocument(copied)
		return target{name: name, base: base, inMultus: true}, err
	}
	t := target{name: cmp.Or(name, createdName)}
	if name != "" {
		if t, err = in.readTarget(name, installed); err != nil {
			return target{}, err
		}
	}
	if name == "" || name == createdName && in.Template != (Template{}) {
		if t.base, err = in.Template.document(); err != nil {
			return target{}, err
		}
		t.onHostLocal = false
		return t, in.checkNewNetwork(ctx, j, t.base)
	}
	return t, nil
}

// podNetwork names the file of the pods' network. A runtime uses the first file,
// whatever it holds, and if that is Multus's, the network is the one behind it.
// Loopback files are no network, and do no harm if a new one sorts before them.
func (l Layout) podNetwork() (name string, err error) {
	paths, err := conflist.Files(l.ConfDir)
	isNetwork := func(path string) bool {
		d, _ := readDocument(path)
		return !slices.Equal(d.programs(), []string{"loopback"})
	}
	switch {
	case len(paths) == 0:
		return "", err
	case isNetwork(paths[0]):
		return l.behindMultus(filepath.Base(paths[0])), nil
	case filepath.Base(paths[0]) > createdName && !slices.ContainsFunc(paths, isNetwork):
		return "", nil
	}
	return "", fmt.Errorf("the runtime gives pods the first file, and %q has only the loopback plugin; remove it, as runtimes set up loopback themselves, or name the pods' network with --conf", paths[0])
}

// installedBehind names a file that was installed into earlier, if the first
// file is now one that cannot be switched, such as Multus's. Refusing would keep
// the agent from starting, and so let the token of a network in use expire.
func (l Layout) installedBehind(first string, installed record) string {
	if _, err := readDocument(l.conf(first)); !errors.Is(err, errNotSwitchable) {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		if _, err := readDocument(l.conf(name)); err == nil {
			return name
		}
	}
	return ""
}

func (l Layout) readTarget(name string, installed record) (t target, err error) {
	t.name, t.last = name, installed[name]
	if t.base, err = readDocument(l.conf(name)); errors.Is(err, errNotSwitchable) {
		return target{}, cmp.Or(l.checkNotMultus(name), fmt.Errorf("%w; to switch another file, name it with --conf", err))
	} else if err != nil {
		return target{}, err
	}
	t.onDisk = []byte(t.base.text)
	if t.onHostLocal = !t.base.isOurs(); !t.onHostLocal {
		original := l.original(name)
		t.base.revertSettings(installed[name], original)
		// The first release added the capability under flannel too.
		if original.get("type").Str == flannel {
			t.base.revertCapability(original)
		}
	}
	raw, err := os.ReadFile(l.conf(name))
	if err != nil {
		return target{}, err
	}
	return t, conflist.CheckEncoding(l.conf(name), raw)
}

// original returns a file as it was before the switch, if that is known.
func (l Layout) original(name string) document {
	d, _ := readDocument(l.backup(name))
	return d
}
