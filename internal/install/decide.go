package install

import (
	"bytes"
	"context"
	"errors"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// afterFailedDryRun decides what to install although no pod could get an
// address. Unless it fails, the program and the credentials are installed.
//
// A node that works keeps its network. Beyond that, a bad pool is no reason to
// fail: that would fix nothing, and keep the agent from starting.
func (in Installer) afterFailedDryRun(ctx context.Context, j *job, client *kube.Client, t target, text []byte, failure error) (writeNetwork bool, err error) {
	hasAgent := in.NodeKubeconfig == ""
	canAwaitPools := hasAgent && errors.As(failure, new(poolsError))
	switch {
	case bytes.Equal(text, t.onDisk): // Nothing can get worse.
	case t.onHostLocal && canAwaitPools:
		j.notef("%q stays on host-local, and the agent will switch it once the pools are fixed:\n%v", in.conf(t.name), failure)
		return false, nil
	case t.onHostLocal, t.onDisk == nil && !canAwaitPools, errors.As(failure, new(settingsError)):
		return false, failure
	case t.onDisk != nil && !in.failsAlready(ctx, client, t):
		if !hasAgent {
			return false, failure
		}
		j.notef("%q keeps its settings, because pods would get no address with the new ones; fix this and run install again:\n%v", in.conf(t.name), failure)
		return false, nil
	}
	j.notef("the node is installed, but its pods get no addresses:\n%v", failure)
	return true, nil
}

// failsAlready reports that the network as it is on disk gives no pod an address either.
func (l Layout) failsAlready(ctx context.Context, client *kube.Client, t target) bool {
	network, err := conflist.Parse(l.conf(t.name), t.onDisk)
	if err != nil {
		return !errors.Is(err, conflist.ErrOtherIPAM)
	}
	injectRanges(network)
	snap, err := fetchSnapshot(ctx, network.Config, client)
	if err != nil {
		return false
	}
	_, _, err = dryRunAdd(network.Config, snap)
	return err != nil
}
