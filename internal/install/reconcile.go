package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// A HeldError reports a network that only bad pools keep on host-local.
type HeldError struct {
	// Network is the network as it will be once it is switched.
	Network conflist.Network
	cause   error
}

func (e *HeldError) Error() string { return e.cause.Error() }

// Reconcile switches an installed file that is on host-local: because a bad pool
// kept Install from switching it, or because flannel has written it again, as
// it does whenever it starts. It also switches a file that has replaced the
// network that Install wrote. Otherwise it makes no API request, and only keeps
// Multus's copies of the files up to date.
func (l Layout) Reconcile(ctx context.Context) (Report, error) {
	installed, unlock, err := l.lockRecord(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	// A provider that comes after the install would hand out the podCIDR a second time.
	if first, _ := l.podNetwork(); first != "" && installed[createdName] != nil && installed[first] == nil {
		installed[first] = installed[createdName]
	}
	j := &job{}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		switch t, err := l.readTarget(name, installed); {
		case err != nil: // A file that is gone, or now uses another IPAM plugin, is left alone.
		case t.onHostLocal:
			if err := l.switchAgain(ctx, j, t, installed); err != nil {
				failures = append(failures, fmt.Errorf("%q stays on host-local: %w", name, err))
			}
		default:
			failures = append(failures, j.updateCopies(l, name, t.onDisk))
		}
	}
	err = errors.Join(append(failures, j.commit())...)
	return j.Report, err
}

func (l Layout) switchAgain(ctx context.Context, j *job, t target, installed record) error {
	network, text, err := l.render(ctx, t, installed[t.name])
	if err != nil {
		return err
	}
	if err := l.checkSwitch(t, network.Config, nil); err != nil {
		return err
	}
	if err := dryRunInstalled(ctx, network); errors.As(err, new(poolsError)) {
		network, _ = conflist.Parse(network.Path, text) // This drops the ranges that the dry run injected.
		return &HeldError{Network: network, cause: err}
	} else if err != nil {
		return err
	}
	return j.writeNetwork(l, t, text, installed)
}

// dryRunInstalled makes a dry run with the credentials that the network names.
func dryRunInstalled(ctx context.Context, network conflist.Network) error {
	injectRanges(network)
	client, err := kube.Connect(network.Config.Kubeconfig)
	if err != nil {
		return err
	}
	snap, err := fetchSnapshot(ctx, network.Config, client)
	if err != nil {
		return err
	}
	_, _, err = dryRunAdd(network.Config, snap)
	return err
}
