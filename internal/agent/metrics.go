package agent

import (
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/containernetworking/cni/pkg/types"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/counters"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/internal/version"
)

const scrapeTimeout = 5 * time.Second

var (
	buildInfo     = gauge("build_info", "Always 1, with the agent's version.", "version")
	taskFailing   = gauge("agent_task_failing", "Whether the last run of one of the agent's tasks failed.", "task")
	storeReadable = gauge("store_readable", "Whether this scrape could read the node's leases.")
	capacity      = gauge("addresses_capacity", "Addresses that a pool has on the node.", "pool", "family")
	used          = gauge("addresses_used", "Addresses held by leases that are not known to be dead.", "pool", "family")
	dead          = gauge("addresses_dead", "Addresses held by dead leases, which can be reclaimed.", "pool", "family")
	cooling       = gauge("addresses_cooling", "Addresses freed less than the cooldown ago.", "pool", "family")
	growable      = gauge("pool_growable", "Whether the node may claim another block of a pool.", "pool", "family")
	leaseCount    = gauge("leases", "Leases on the node, in whichever pool.")
	blockCount    = gauge("blocks", "The node's extra blocks.", "phase")
	strayCount    = gauge("retained_strays", "Retained addresses that a pod on the node still has, although they were detached from it.")
	reclaimed     = counter("reclaimed_total", "Dead leases freed by the plugin, the agent or ippoolctl.")
	failures      = counter("failures_total", "Failed calls of the plugin, by CNI error code.", "code")
	snapshotAge   = gauge("snapshot_age_seconds", "Time since the plugin's copy of the Node and pools was last known to be current.")
	tokenExpiry   = gauge("token_expiry_timestamp_seconds", "When the token in the plugin's kubeconfig expires.")
	routesPresent = gauge("routes", "Routes to other nodes that the agent keeps.")
	routesMissing = gauge("routes_missing", "PodCIDRs and blocks that get no route, for a reason that the log gives.")
	routesLeft    = gauge("routes_left_to_router", "Blocks that only a router can carry, as their nodes' podCIDRs have no route here.")
)

// knownCodes are exported from zero, or a rate would miss their first failure.
var knownCodes = []uint{
	types.ErrUnsupportedField, types.ErrInvalidEnvironmentVariables, types.ErrIOFailure, types.ErrDecodingFailure,
	types.ErrInvalidNetworkConfig, types.ErrInvalidNetNS, types.ErrTryAgainLater, types.ErrPluginNotAvailable,
	errcode.Exhausted, errcode.Unavailable, errcode.NoPool, errcode.Attached, errcode.Mismatch,
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("ippool_ipam_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name, help, labels...).desc, prometheus.CounterValue}
}

// A scrape takes the samples of one request.
type scrape chan<- prometheus.Metric

func (out scrape) add(m metric, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, labels...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(m.desc, err)
	}
	out <- sample
}

func (out scrape) addFlag(m metric, set bool, labels ...string) {
	if set {
		out.add(m, 1, labels...)
	} else {
		out.add(m, 0, labels...)
	}
}

// A collector reads the node's files at each scrape, since it is other
// processes that change them.
type collector struct{ *agent }

// Describe names no metrics, because the set of them depends on the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(samples chan<- prometheus.Metric) {
	out := scrape(samples)
	out.add(buildInfo, 1, version.String())
	for name, state := range c.tasks.current() {
		out.addFlag(taskFailing, state.err != nil, name)
	}
	r := c.runner.Load()
	if r == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	r.collectAddresses(ctx, out, r.collectSnapshot(ctx, out))
	r.collectCounters(out)
	r.collectBlocks(out)
	out.add(strayCount, float64(r.strays.Load()))
	if k, err := credential.Read(r.conf.Kubeconfig); err == nil {
		out.add(tokenExpiry, float64(k.Token.Expires.Unix()))
	}
	if count := r.routeCount.Load(); count != nil {
		out.add(routesPresent, float64(count.present))
		out.add(routesMissing, float64(count.missing))
		out.add(routesLeft, float64(count.leftToRouter))
	}
}

func (r *runner) collectSnapshot(ctx context.Context, out scrape) *snapshot.Snapshot {
	if r.conf.Manifests != "" {
		if snap, err := snapshot.New(r.conf, r.host.Now, r.Log).Fetch(ctx); err == nil {
			return &snap
		}
	}
	if r.conf.Kubeconfig == "" {
		return nil
	}
	snap := r.api().Cached().Snapshot
	if snap == nil {
		return nil
	}
	age, sameBoot := r.host.Now().Since(snap.Taken)
	if !sameBoot {
		return nil
	}
	out.add(snapshotAge, age.Seconds())
	return snap
}

func (r *runner) collectAddresses(ctx context.Context, out scrape, snap *snapshot.Snapshot) {
	all, leases, err := r.measure(ctx, snap)
	if out.addFlag(storeReadable, err == nil); err != nil {
		return
	}
	out.add(leaseCount, float64(leases))
	for key, c := range all {
		out.add(capacity, float64(c.usage.Total()), key.pool, key.family)
		out.add(used, float64(c.usage.Used), key.pool, key.family)
		out.add(dead, float64(c.usage.Dead), key.pool, key.family)
		out.add(cooling, float64(c.usage.Cooling), key.pool, key.family)
		out.addFlag(growable, c.grows, key.pool, key.family)
	}
}

func (r *runner) collectCounters(out scrape) {
	totals := counters.In(netconf.NodeDir(r.conf.DataDir)).Read()
	out.add(reclaimed, float64(totals.Reclaimed))
	byCode := map[uint]uint64{}
	for _, code := range knownCodes {
		byCode[code] = 0
	}
	maps.Copy(byCode, totals.Failures)
	for code, n := range byCode {
		out.add(failures, float64(n), strconv.FormatUint(uint64(code), 10))
	}
}

func (r *runner) collectBlocks(out scrape) {
	state, err := block.ReadState(r.conf.DataDir)
	if err != nil || r.conf.Kubeconfig == "" {
		return
	}
	byPhase := map[block.Phase]int{block.Claiming: 0, block.Held: 0, block.Returning: 0, block.Conflict: 0}
	for _, e := range state.Entries {
		byPhase[e.Phase]++
	}
	for phase, n := range byPhase {
		out.add(blockCount, float64(n), string(phase))
	}
}
