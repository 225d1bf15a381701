package install

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/tidwall/gjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
)

// knownPlugins run whatever IPAM plugin they are told to, and use its answer.
// Others, such as antrea, calico and egress-cni, fill in host-local's ranges
// themselves or treat its name specially.
var knownPlugins = []string{"bridge", "dummy", flannel, "host-device", "ipvlan", "macvlan", "ptp", "tap", "vlan"}

// usualBinDirs are where distributions have their runtime look for plugins.
var usualBinDirs = []struct{ path, owner string }{
	{DefaultBinDir, "most systems"},
	{"/usr/lib/cni", "Debian"},
	{"/usr/libexec/cni", "Fedora"},
	{"/home/kubernetes/bin", "GKE"},
	{"/var/lib/rancher/k3s/data/cni", "k3s"},
}

// mainPlugins returns the plugin that has the IPAM and, for flannel, its delegate.
func (d document) mainPlugins() []string {
	name := d.get("type").Str
	if name != flannel {
		return []string{name}
	}
	return []string{name, cmp.Or(d.get("delegate.type").Str, "bridge")}
}

// checkSwitch refuses to switch a network whose pods would not get what
// host-local gives them. allowed are main plugins that the operator vouches for.
func (l Layout) checkSwitch(t target, conf *netconf.Config, allowed []string) error {
	// The main plugins in the backup were accepted when it was made.
	if backup := l.original(t.name); backup.text != "" {
		allowed = slices.Concat(allowed, backup.mainPlugins())
	}
	for _, name := range t.base.mainPlugins() {
		if !slices.Contains(knownPlugins, name) && !slices.Contains(allowed, name) {
			return fmt.Errorf("%q has the main plugin %q, which may work only with host-local; if you know that it works with any IPAM plugin, pass --allow-plugin",
				t.name, name)
		}
	}
	for i, set := range conf.RangeSets {
		if j := slices.IndexFunc(conf.RangeSets[:i], func(other netconf.RangeSet) bool { return other.Is4() == set.Is4() }); j >= 0 {
			return fmt.Errorf("%q gives each pod an address from both %s and %s, but pools give only one of each family; join the two range sets, or set only ipam.type by hand",
				t.name, conf.RangeSets[j][0], set[0])
		}
	}
	return nil
}

// checkBinDir confirms that the runtime searches BinDir, by finding the
// network's other plugins there. A runtime may search several directories, so
// the operator can allow a plugin that is elsewhere.
func (in Installer) checkBinDir(names []string) error {
	for _, name := range names {
		if !in.hasProgram(name) && !slices.Contains(in.AllowPlugins, name) {
			return fmt.Errorf("the network needs the plugin %q, which is not in %q; pass the runtime's directory as --bin-dir, and in a pod mount it too; if the runtime searches several, pass --allow-plugin\n%s",
				name, in.BinDir, whereIs(name))
		}
	}
	return nil
}

// whereIs lists the likely directories if it cannot find the program, as in a
// pod, which does not see the host's other directories.
func whereIs(program string) string {
	var guesses []string
	for _, dir := range usualBinDirs {
		if (Layout{BinDir: dir.path}).hasProgram(program) {
			return fmt.Sprintf("the plugin is in %q", dir.path)
		}
		guesses = append(guesses, fmt.Sprintf("on %s, it is %s", dir.owner, dir.path))
	}
	return strings.Join(guesses, "\n")
}

// checkNewNetwork keeps a new network from turning the node Ready while no pod
// could start on it.
func (in Installer) checkNewNetwork(ctx context.Context, j *job, d document) error {
	if err := in.checkBinDir(d.programs()); err != nil {
		return err
	}
	wanted := gjson.Get(d.text, "cniVersion").Str
	for _, name := range d.programs() {
		info, err := invoke.GetVersionInfo(ctx, filepath.Join(in.BinDir, name), nil)
		if err != nil {
			// A pod's image lacks the libraries of a plugin that is dynamically linked.
			j.notef("the plugin %q could not be asked whether it supports CNI %s: %v", name, wanted, err)
		} else if supported := info.SupportedVersions(); wanted != "" && !slices.Contains(supported, wanted) {
			return fmt.Errorf("the plugin %q does not support CNI %s; upgrade the standard CNI plugins, or pass --cni-version with one of %s",
				name, wanted, strings.Join(supported, ", "))
		}
	}
	return nil
}
