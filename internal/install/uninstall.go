package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
)

// An Uninstaller undoes an install. It needs no API server, and frees no
// lease that may be alive.
type Uninstaller struct {
	Layout
	// Conf, if set, names a file in ConfDir to switch to host-local although
	// it was never installed into.
	Conf   string
	DryRun bool
}

// Uninstall leaves what running pods need for their DEL: a network that knows
// their addresses, and the program. Once they are gone, it can be run again.
func (un Uninstaller) Uninstall(ctx context.Context) (Report, error) {
	unlock, err := un.lock(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	j := &job{dryRun: un.DryRun}
	networks, users, err := un.revertNetworks(ctx, j)
	var inUse bool
	if err == nil {
		inUse, err = un.leaveMultus(ctx, j, networks)
	}
	if err != nil {
		return Report{}, fmt.Errorf("nothing was changed: %w", err)
	}
	j.noteStillUsed("they are used by these files, which install did not switch; name each in turn with --conf", users)
	if inUse = inUse || len(users) > 0; inUse {
		j.remove(un.record())
	} else {
		j.remove(un.ownDir())
	}
	if err := j.commit(); err != nil {
		return j.Report, err
	}
	if !un.DryRun {
		for _, network := range networks {
			if err := freeDeadLeases(ctx, network); err != nil {
				j.notef("the dead leases of network %q were not freed: %v", network.Name, err)
			}
		}
	}
	// Pods are counted last, when the plugin can get no new ones.
	if !inUse {
		err = un.removeProgram(ctx, j, networks)
	}
	return j.Report, err
}

// revertNetworks reverts the installed files. It returns where the node's
// networks keep their leases, and the files that still use the plugin.
func (un Uninstaller) revertNetworks(ctx context.Context, j *job) (networks []netconf.Base, users []string, err error) {
	installed, err := un.readRecord()
	if err != nil {
		return nil, nil, err
	}
	if un.Conf != "" {
		if _, err := readDocument(un.conf(un.Conf)); err != nil {
			return nil, nil, err
		}
	}
	paths, err := conflist.Files(un.ConfDir)
	if err != nil {
		return nil, nil, err
	}
	toRevert := append(slices.Collect(maps.Keys(installed)), un.Conf, createdName)
	for _, path := range paths {
		name := filepath.Base(path)
		d, err := readDocument(path)
		switch reverts := slices.Contains(toRevert, name) || exists(un.backup(name)); {
		case err != nil && reverts && !errors.Is(err, errNotSwitchable):
			return nil, nil, fmt.Errorf("%w; fix or remove the file", err)
		case err != nil:
			continue
		case d.isOurs() && reverts:
			if err := un.revertNetwork(ctx, j, name, d, installed[name]); err != nil {
				return nil, nil, err
			}
		case d.isOurs():
			users = append(users, path)
		}
		networks = append(networks, d.base())
	}
	return networks, users, nil
}

// revertNetwork switches one file back to host-local, or removes it if Install
// created it and neither pods nor Multus need it.
func (un Uninstaller) revertNetwork(ctx context.Context, j *job, name string, d document, settings Settings) error {
	path, base := un.conf(name), d.base()
	j.basedOn(path, d.text)
	leases, err := liveLeases(ctx, base)
	if err != nil {
		return err
	}
	noteBlocks(j, base)
	notePodsInBlocks(j, base, leases)
	noteRetainedPods(j, base, leases)
	wasHostLocal := exists(un.backup(name))
	if name == createdName && len(leases) == 0 && !wasHostLocal && !j.multusNeeds(un.Layout, name) {
		j.remove(path)
		return nil
	}
	if !wasHostLocal && !un.hasProgram(hostLocal) {
		return fmt.Errorf("%q must be switched to %s, which is not in %q; install the standard CNI plugins there, or pass --bin-dir", path, hostLocal, un.BinDir)
	}
	if !d.hasRanges() {
		podCIDRs := cachedPodCIDRs(path)
		if len(podCIDRs) == 0 {
			return fmt.Errorf("%q has no ranges and the node has no known podCIDR, so host-local cannot take over its %s; add ipam.ranges, or drain the node and remove the file",
				path, finding.Count(len(leases), "pod"))
		}
		d.useRanges(podCIDRs)
		j.notef("%q now gives out %s through host-local, since a runtime without a network cannot delete pods", path, podCIDRs)
	}
	d.switchToHostLocal(settings, un.original(name))
	backup, _ := os.ReadFile(un.backup(name)) // Without one, only the layout of the text is lost.
	text, err := d.encode(backup)
	j.write(path, text, d.mode)
	return err
}

func cachedPodCIDRs(path string) []netip.Prefix {
	network, err := conflist.Load(path)
	if err != nil || !network.Config.UsesKubernetes() {
		return nil
	}
	host := liveness.Here()
	snap := snapshot.New(network.Config, host.Now, slog.New(slog.DiscardHandler)).Cached().Snapshot
	if snap == nil || host.Rebooted(snap.Taken) {
		return nil
	}
	node, _ := snap.Node.Parse() // A node with malformed podCIDRs counts as having none.
	return node.PodCIDRs
}

func noteBlocks(j *job, network netconf.Base) {
	if state, err := block.ReadState(network.DataDir); err == nil && len(state.Entries) > 0 {
		j.notef("the node still holds %s; once the pods are gone, free its blocks with: kubectl delete ipblocks -l %s=%s",
			finding.Count(len(state.Entries), "block"), v1alpha1.LabelNode, v1alpha1.NodeLabelValue(state.Entries[0].Node))
	}
}

// removeProgram keeps the program while it has pods, because CRI-O, Multus and
// flannel send a DEL to the plugin that had the ADD, whatever the file says by then.
func (un Uninstaller) removeProgram(ctx context.Context, j *job, networks []netconf.Base) error {
	for _, network := range networks {
		leases, err := liveLeases(ctx, network)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(leases, madeByPlugin) && exists(un.plugin()) {
			j.notef("%q stays for the DEL of pods that it gave addresses to; when they are gone, delete it or run ippoolctl uninstall again", un.plugin())
			return nil
		}
	}
	j.remove(un.plugin())
	return j.commit()
}
