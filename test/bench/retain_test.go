//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"math/bits"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

var (
	retainPods   = flag.Int("retain.pods", 1000, "how many pods BenchmarkRetain starts")
	retainAtOnce = flag.Int("retain.at-once", 10, "how many calls each node of BenchmarkRetain has in progress")
	retainLimit  = flag.Duration("retain.limit", 10*time.Minute, "how long each case of BenchmarkRetain may take")
)

const (
	retainNodes = 10
	whereabouts = "whereabouts"
)

// BenchmarkRetain has the pods of a StatefulSet on ten nodes take addresses of one
// subnet, from a pool with retain and from whereabouts, on one API server. Both
// plugins have their default settings. Run it with -benchtime 1x.
func BenchmarkRetain(b *testing.B) {
	cp := controlplane.Start(b)
	cp.Kubectl.ApplySource(b, "conf/crds")
	cp.Kubectl.ApplySource(b, "conf/rbac")
	pods, api := createStatefulPods(b, cp, *retainPods), newAPI(b, cp)

	subnets := []struct {
		name, text string
		addresses  int
	}{{"room", "has room", 4 * len(pods)}, {"exact", "fits exactly", len(pods)}}
	outcomes, segments := map[[2]string]outcome{}, 0
	for _, plugin := range []struct {
		name  string
		setUp func(*testing.B, *controlplane.ControlPlane, segment) []cnitest.Plugin
	}{{binaries.Plugin, setUpRetain}, {whereabouts, setUpWhereabouts}} {
		for _, subnet := range subnets {
			b.Run(plugin.name+"/"+subnet.name, func(b *testing.B) {
				segments++
				s := newSegment(segments, subnet.addresses)
				nodes := plugin.setUp(b, cp, s)
				before := api.requests()
				o := startPods(b, nodes, pods, s.usable)
				o.requests = api.requests() - before
				outcomes[[2]string{plugin.name, subnet.name}] = o
				if plugin.name == binaries.Plugin && (o.doubled > 0 || o.started < len(pods)) {
					b.Errorf("%d pods got the address of another, and %d got none", o.doubled, len(pods)-o.started)
				}
			})
		}
	}

	r := newTable("Subnet and plugin", "Pods with an address", "Wall time", "Failed ADDs", "Doubled", "Requests per ADD", "Share of whereabouts' time", "Target")
	for _, subnet := range subnets {
		for _, plugin := range []string{binaries.Plugin, whereabouts} {
			o, ran := outcomes[[2]string{plugin, subnet.name}]
			if !ran {
				continue
			}
			var share, met string
			if base, ran := outcomes[[2]string{whereabouts, subnet.name}]; ran && plugin != whereabouts && o.started == len(pods) {
				ratio := o.wall.Seconds() / base.wall.Seconds()
				if share, met = fmt.Sprintf("%.2f", ratio), verdict(ratio, 0.2); base.started < len(pods) {
					share = "under " + share
				}
			}
			r.row(fmt.Sprintf("It %s, %s", subnet.text, plugin), fmt.Sprintf("%d of %d", o.started, len(pods)), milliseconds(o.wall.Seconds()*1000),
				strconv.Itoa(o.failed), strconv.Itoa(o.doubled), fmt.Sprintf("%.1f", o.requests/float64(o.adds)), share, met)
		}
	}
	r.print()
}

// createStatefulPods creates the Nodes too. Pod i is on node i modulo their number.
func createStatefulPods(b *testing.B, cp *controlplane.ControlPlane, count int) []alloc.Pod {
	var objects strings.Builder
	objects.WriteString(`{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}`)
	for i := range retainNodes {
		fmt.Fprintf(&objects, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}, "spec": {"podCIDRs": ["10.244.%d.0/24"]}}`, nodeName(i), i)
	}
	for i := range count {
		fmt.Fprintf(&objects, `{"apiVersion": "v1", "kind": "Pod",
			"metadata": {"name": "db-%d", "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true}]},
			"spec": {"nodeName": %q, "containers": [{"name": "db", "image": "none"}]}}`, i, nodeName(i%retainNodes))
	}
	create(b, cp.Kubectl, objects.String())

	uids := map[string]string{}
	for entry := range strings.FieldsSeq(cp.Kubectl.Run(b, "get", "pods", "-o", "jsonpath={range .items[*]}{.metadata.name}={.metadata.uid} {end}")) {
		name, uid, _ := strings.Cut(entry, "=")
		uids[name] = uid
	}
	pods := make([]alloc.Pod, count)
	for i := range pods {
		name := fmt.Sprint("db-", i)
		pods[i] = alloc.Pod{Namespace: "default", Name: name, UID: uids[name]}
	}
	return pods
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// A segment is a flat network that one case has to itself.
type segment struct {
	name    string
	subnet  netip.Prefix
	gateway netip.Addr
	usable  netipx.IPRange
}

func newSegment(n, addresses int) segment {
	const reserved = 3 // the network's address, the gateway and the broadcast address
	subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n), 0, 0}), 32-bits.Len(uint(addresses+reserved)))
	gateway := subnet.Addr().Next()
	last, _ := alloc.Offset(gateway, uint64(addresses))
	return segment{fmt.Sprint("segment-", n), subnet, gateway, netipx.IPRangeFrom(gateway.Next(), last)}
}

func (s segment) config(ipamKeys string) string {
	return fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "type": "macvlan", "ipam": {%s}}`, s.name, ipamKeys)
}

// setUpRetain returns the plugin of each node. There is no agent, and no node has a snapshot yet.
func setUpRetain(b *testing.B, cp *controlplane.ControlPlane, s segment) []cnitest.Plugin {
	var rest []string
	for _, p := range netipx.IPRangeFrom(s.usable.To().Next(), netipx.PrefixLastIP(s.subnet)).Prefixes() {
		rest = append(rest, p.String())
	}
	cp.Kubectl.Apply(b, fmt.Sprintf(`{apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool, metadata: {name: %[1]s},
		spec: {networks: [%[1]s], retain: 168h, subnets: [{cidr: %s, gateway: %s, exclude: [%s]}]}}`, s.name, s.subnet, s.gateway, strings.Join(rest, ", ")))
	nodes := make([]cnitest.Plugin, retainNodes)
	for i := range nodes {
		nodes[i] = cnitest.NewPlugin(b, binaries.Plugin, s.config(fmt.Sprintf(`"type": %q, "kubeconfig": %q, "dataDir": %q, "podSubnet": "10.244.0.0/16"`,
			binaries.Plugin, cp.KubeletKubeconfig(b, nodeName(i)), b.TempDir())))
	}
	return nodes
}

// setUpWhereabouts applies the manifests of its README, and writes the flat
// configuration file as its DaemonSet would. Its node slices are not used, as they
// tie addresses to nodes.
func setUpWhereabouts(b *testing.B, cp *controlplane.ControlPlane, s segment) []cnitest.Plugin {
	program := binaries.Pinned(b, whereabouts, whereabouts)
	for _, file := range []string{"daemonset-install", "whereabouts.cni.cncf.io_ippools", "whereabouts.cni.cncf.io_overlappingrangeipreservations"} {
		cp.Kubectl.Run(b, "apply", "-f", filepath.Join(program, "../../manifests", file+".yaml"))
	}
	cp.Kubectl.Run(b, "wait", "crds", "--all", "--for=condition=Established")
	kubeconfig := cp.TokenKubeconfig(b, cp.Kubectl.Run(b, "-n", "kube-system", "create", "token", whereabouts, "--duration=24h"))
	flatFile := filepath.Join(b.TempDir(), "whereabouts.conf")
	if err := os.WriteFile(flatFile, fmt.Appendf(nil, `{"datastore": "kubernetes", "kubernetes": {"kubeconfig": %q}}`, kubeconfig), 0o600); err != nil {
		b.Fatal(err)
	}
	plugin := cnitest.Plugin{Path: freshCopy(b, program), Config: s.config(fmt.Sprintf(
		`"type": %q, "configuration_path": %q, "range": %q, "range_start": %q, "range_end": %q, "gateway": %q`,
		whereabouts, flatFile, s.subnet, s.usable.From(), s.usable.To(), s.gateway))}
	return slices.Repeat([]cnitest.Plugin{plugin}, retainNodes)
}
