package report

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/utils"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Network is a CNI network on this machine that uses the plugin.
type Network struct {
	conflist.Found
	Host *liveness.Host
}

// Base returns the settings that even a broken configuration has.
func (n Network) Base() netconf.Base {
	if n.Config != nil {
		return n.Config.Base
	}
	return netconf.ParseBase(n.Plugin)
}

// Store returns the network's lease store. Like DEL, it needs only a valid name.
func (n Network) Store(log *slog.Logger) (lease.Store, error) {
	if utils.ValidateNetworkName(n.Base().Name) != nil {
		return lease.Store{}, n.Err
	}
	return lease.New(n.Base(), n.Host, log), nil
}

// View is [lease.Store.View] within the network's timeout.
func (n Network) View(ctx context.Context, fn func(*lease.Tx) error) error {
	store, err := n.Store(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, n.Base().Timeout)
	defer cancel()
	return store.View(ctx, fn)
}

// Covers reports whether n should report the leases and failures of the named
// network. It does so for itself, and for any in its dataDir that is not in all.
func (n Network) Covers(name string, all []Network) bool {
	return name == n.Base().Name || !slices.ContainsFunc(all, func(other Network) bool {
		return other.Base().Name == name && other.Base().DataDir == n.Base().DataDir
	})
}

// effective returns the configuration as an ADD sees it, with any ranges that
// are added at run time: flannel's, or else those of the newest lease.
func (n Network) effective(ctx context.Context) (*netconf.Config, finding.List) {
	if !n.Injects() {
		return n.Config, nil
	}
	conf := *n.Config
	var found finding.List
	if n.Main.SubnetFile != "" {
		sets, err := n.Main.FlannelRanges()
		if err == nil {
			conf.RangeSets = sets
			return &conf, nil
		}
		found.Add(finding.Note, finding.Unchecked, n.Path, "cannot read flannel's ranges, without which it starts no pod: %v", err)
	}
	if conf.UsesKubernetes() {
		return &conf, found // The podCIDRs are what is injected, as a rule.
	}
	_ = n.View(ctx, func(tx *lease.Tx) error { // ReadLeases reports a failure.
		conf.RangeSets = slices.Concat(injected(n.Config, tx.Leases()), n.Config.RangeSets)
		return nil
	})
	found.Add(finding.Note, finding.Unchecked, n.Path, "the network gets its ranges at run time; any shown are those of its newest lease")
	return &conf, found
}

func injected(conf *netconf.Config, leases []alloc.Lease) (sets []netconf.RangeSet) {
	leases = slices.DeleteFunc(leases, func(l alloc.Lease) bool { return len(l.Addresses) == 0 || !l.Addresses[0].Subnet.IsValid() })
	if len(leases) == 0 {
		return nil
	}
	newest := slices.MaxFunc(leases, func(a, b alloc.Lease) int { return a.Addresses[0].Since.Compare(b.Addresses[0].Since) })
	for _, a := range newest.Addresses {
		if a.Subnet.IsValid() && !configured(conf, a.IP) {
			r := netconf.WholeSubnet(a.Subnet)
			r.Gateway = a.Gateway
			sets = append(sets, netconf.RangeSet{r})
		}
	}
	return sets
}

func configured(conf *netconf.Config, ip netip.Addr) bool {
	return slices.ContainsFunc(slices.Concat(conf.RangeSets...), func(r netconf.Range) bool { return r.Bounds.Contains(ip) })
}

// CheckConfig returns why the plugin would refuse a network, if it would.
func CheckConfig(network conflist.Found) finding.List {
	err := network.Err
	if err == nil {
		err = network.Check()
	}
	if err == nil {
		return nil
	}
	f := finding.Finding{Severity: finding.Error, Check: finding.NetworkConfig, Message: err.Error()}
	if bad, ok := errors.AsType[*netconf.Error](err); ok {
		f.Subject, f.Message, f.Code = network.Path, bad.Error(), errcode.Of(bad)
	}
	return finding.List{f}
}
