package install

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
)

// AvoidNewServiceCIDRs adds to serviceSubnet the ServiceCIDRs that the cluster
// has gained since the install. It leaves alone a value that has been edited,
// or that has a subnet which is no ServiceCIDR.
func (l Layout) AvoidNewServiceCIDRs(ctx context.Context) (Report, error) {
	installed, unlock, err := l.lockRecord(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	j := &job{}
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		if err := l.widenServiceSubnet(ctx, j, name, installed); err != nil {
			return Report{}, fmt.Errorf("adding the cluster's new ServiceCIDRs to %q: %w", l.conf(name), err)
		}
	}
	err = j.commit()
	return j.Report, err
}

func (l Layout) widenServiceSubnet(ctx context.Context, j *job, name string, installed record) error {
	const key = "serviceSubnet"
	settings := installed[name]
	d, err := readDocument(l.conf(name))
	known := settings.subnets(key)
	if err != nil || !d.isOurs() || known == nil || !sameJSON(d.get(ipamKey(key)).Raw, string(settings[key])) {
		return nil //nolint:nilerr // A file that is gone or broken is not this task's concern.
	}
	client, err := kube.Connect(d.get("ipam.kubeconfig").Str)
	if err != nil {
		return err
	}
	all, err := clusterconfig.ServiceCIDRs(ctx, client)
	if err != nil || len(all) <= len(known) || slices.ContainsFunc(known, func(s netip.Prefix) bool { return !slices.Contains(all, s) }) {
		return err
	}

	onDisk := []byte(d.text)
	settings.setText(key, commaList(all))
	d.set(ipamKey(key), string(settings[key]))
	text, err := d.encode(nil)
	if err != nil {
		return err
	}
	network, err := conflist.Parse(l.conf(name), text)
	if err != nil {
		return err
	}
	if err := dryRunInstalled(ctx, network); err != nil {
		return err
	}
	return j.writeNetwork(l, target{name: name, onDisk: onDisk, base: d}, text, installed)
}
