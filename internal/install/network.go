package install

import (
	"context"
	"fmt"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// render returns the target's new configuration and text. It fails if the
// plugin would refuse them, or would lose track of running pods.
func (l Layout) render(ctx context.Context, t target, settings Settings) (conflist.Network, []byte, error) {
	t.base.switchToPlugin(settings)
	text, err := t.base.encode(t.onDisk)
	if err != nil {
		return conflist.Network{}, nil, err
	}
	network, err := conflist.Parse(l.conf(t.name), text)
	if err != nil {
		return conflist.Network{}, nil, err
	}
	return network, text, checkDataDir(ctx, t, network.Config.Base)
}

// checkDataDir refuses to separate a network from the leases of its running
// pods, whose addresses it would then hand out again.
func checkDataDir(ctx context.Context, t target, next netconf.Base) error {
	current, err := parseDocument(t.onDisk)
	if err != nil {
		return nil //nolint:nilerr // A file that was no network has no pods.
	}
	was := current.base()
	if was.DataDir == next.DataDir && was.Name == next.Name {
		return nil
	}
	if leases, err := liveLeases(ctx, was); err != nil || len(leases) == 0 {
		return err
	}
	return fmt.Errorf("network %q has running pods on record in %q, and would forget them if its name or dataDir changed; keep both, or drain the node first",
		was.Name, was.DataDir)
}

// noteDataDirs names the other networks that draw on the podCIDR from another
// directory. Refusing would fix nothing, and keep the agent from starting.
func (l Layout) noteDataDirs(j *job, t target, conf *netconf.Config, snap snapshot.Snapshot) {
	confs := []*netconf.Config{conf}
	others, _ := conflist.FindAll(l.ConfDir) // There may be none.
	for _, other := range others {
		if other.Path != l.conf(t.name) {
			confs = append(confs, other.Config)
		}
	}
	for _, f := range report.CheckDataDirs(confs, cluster.Objects{Nodes: []cluster.Node{snap.Node}, Pools: snap.Pools}) {
		j.notef("%s", f.Message)
	}
}

func (j *job) writeNetwork(l Layout, t target, text []byte, installed record) error {
	j.basedOn(l.conf(t.name), string(t.onDisk))
	if t.onHostLocal {
		j.write(l.backup(t.name), t.onDisk, privateMode)
	}
	if err := j.writeRecord(l, installed); err != nil {
		return err
	}
	j.write(l.conf(t.name), text, t.base.mode)
	return j.updateCopies(l, t.name, text)
}
