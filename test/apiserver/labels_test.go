//go:build e2e

package apiserver_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	"github.com/tidwall/sjson"

	"github.com/ippool-ipam/ippool-ipam/internal/report/validate"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

const egressLabel = "labels: {role: egress}"

func TestPoolsByLabels(t *testing.T) {
	s := newLabelBed(t)
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"labels are read only if they decide", s.testRequests},
		{"a pod is known by its UID", s.testIdentity},
		{"an outage or a refusal is no guess", s.testOutage},
		{"annotations that the runtime does not pass", s.testAnnotations},
		{"a dead lease is not revived without labels", s.testDeadLease},
		{"annotations after a snapshot that would not do", s.testAnnotationsAfterRefresh},
		{"blocks", s.testBlocks},
		{"reports", s.testReports},
		{"with the agent", s.testAgent},
		{"annotations under flannel", s.testFlannel},
	} {
		t.Run(c.name, c.test)
	}
}

func wantRetry(t *testing.T, plugin cnitest.Plugin, pod cnitest.Pod, mentions ...string) {
	t.Helper()
	_, err := plugin.Add(pod)
	cnitest.WantError(t, err, types.ErrTryAgainLater, mentions...)
}

func (s labelBed) testRequests(t *testing.T) {
	gateway, web, outsider := s.createPod(t, "shop", "gateway", egressLabel), s.createPod(t, "shop", "web", ""), s.createPod(t, "blog", "gateway", egressLabel)
	wantIn(t, s.plugin(t), gateway, ordinaryPart)
	s.wantRequests(t)

	s.setPools(t, pciPool, egressPool)
	plugin := s.plugin(t)
	s.proxy.InjectAll(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if accept := r.Header.Get("Accept"); !strings.Contains(accept, "as=PartialObjectMetadata") {
			t.Errorf("%s asks for %s", r.URL, accept)
		}
		apiserver.ServeHTTP(w, r)
	})
	wantIn(t, plugin, gateway, egressPart)
	s.wantRequests(t, "shop", "shop/pods/gateway")
	wantIn(t, plugin, web, pciPart)
	s.wantRequests(t, "shop", "shop/pods/web")
	wantIn(t, plugin, outsider, ordinaryPart)
	s.wantRequests(t, "blog")
	wantIn(t, plugin, cnitest.Pod{ID: "cnitool"}, ordinaryPart)
	s.wantRequests(t)
	s.Kubectl.Run(t, "-n", "shop", "label", "pod", "web", "role=egress")
	wantIn(t, plugin, web, egressPart)
	s.proxy.InjectAll(nil)

	// A pool below the winner matters only once that is full.
	s.setPools(t, poolManifest("one", "priority: 2, whenFull: NextPriority, subnets: [{cidr: 10.244.1.100/32}]"),
		poolManifest("spare", "podSelector: role=egress, priority: 1, subnets: [{cidr: 10.244.1.192/26}]"))
	plugin = s.plugin(t)
	_, err := plugin.Add(outsider)
	must(t, err)
	s.wantRequests(t)
	wantIn(t, plugin, gateway, egressPart)
	s.wantRequests(t, "shop/pods/gateway")
}

func (s labelBed) testIdentity(t *testing.T) {
	s.setPools(t, pciPool, egressPool)
	plugin := s.plugin(t)
	first := s.createPod(t, "shop", "db", "")
	wantIn(t, plugin, first, pciPart)
	s.Kubectl.Run(t, "-n", "shop", "delete", "pod", "db", "--force")
	wantRetry(t, plugin, first, `Pod "shop/db"`)
	second := s.createPod(t, "shop", "db", egressLabel)
	wantRetry(t, plugin, first, "another pod of the same name", `pool "egress"`)
	wantIn(t, plugin, second, egressPart)

	s.createPod(t, "shop", "static", egressLabel+", annotations: {kubernetes.io/config.mirror: hash}")
	wantIn(t, plugin, cnitest.Pod{ID: "static"}.Named("shop", "static", "hash"), egressPart)
	wantRetry(t, plugin, cnitest.Pod{ID: "static"}.Named("shop", "static", "edited"), "another pod of the same name")
}

func (s labelBed) testOutage(t *testing.T) {
	s.setPools(t, pciPool, egressPool)
	plugin := s.plugin(t, `"timeout": "4s"`)
	veteran, newcomer := s.createPod(t, "shop", "veteran", egressLabel), s.createPod(t, "shop", "newcomer", egressLabel)
	wantIn(t, plugin, veteran, egressPart)
	for _, fault := range []controlplane.Fault{controlplane.Refuse(http.StatusServiceUnavailable), controlplane.Refuse(http.StatusNotFound), controlplane.Hang} {
		s.proxy.InjectAll(fault)
		wantIn(t, plugin, veteran, egressPart)
		wantRetry(t, plugin, newcomer, `labels of Namespace "shop"`)
	}
	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantRetry(t, plugin, cnitest.Pod{ID: "namesake"}.Named("shop", "veteran", "another-uid"))
	s.proxy.InjectAll(controlplane.Refuse(http.StatusForbidden))
	wantRetry(t, plugin, veteran, "permission to get namespaces", "conf/rbac")
}

func (s labelBed) testDeadLease(t *testing.T) {
	s.setPools(t, pciPool)
	plugin, pod := s.plugin(t), s.createPod(t, "shop", "crashed", "")
	pod.NetNS = nstest.NewNetNS(t)
	_, err := plugin.Add(pod)
	must(t, err)
	must(t, pod.NetNS.Destroy())

	// The container's ID is used again, for a pod that the pool does not select.
	successor := cnitest.NewPod(t, pod.ID).Named("blog", "successor", "another-uid")
	s.proxy.InjectAll(controlplane.Refuse(http.StatusForbidden))
	wantRetry(t, plugin, successor, `labels of Namespace "blog"`)
}

func (s labelBed) testAnnotationsAfterRefresh(t *testing.T) {
	s.setPools(t)
	replaceNode := func(podCIDR string) {
		s.Kubectl.Run(t, "delete", "node", "a")
		s.Kubectl.Apply(t, nodeManifest("a", "", podCIDR))
	}
	replaceNode("10.9.0.0/24")
	plugin := s.plugin(t, `"podSubnet": "10.244.0.0/16"`)
	replaceNode("10.244.1.0/24")
	pod := s.createPod(t, "kube-system", "first", `annotations: {ippool-ipam.io/offset: "10"}`)
	wantIn(t, plugin, pod, netip.MustParsePrefix("10.244.1.10/32"))
}

// Install gives flannel no pod-annotations capability, so only the Pod has them.
func (s labelBed) testFlannel(t *testing.T) {
	s.setPools(t)
	s.Kubectl.ApplySource(t, "conf/deploy")
	byOffset := s.createPod(t, "kube-system", "by-offset", `annotations: {ippool-ipam.io/offset: "10"}`)
	byAddress := s.createPod(t, "kube-system", "by-address", "annotations: {ippool-ipam.io/ips: 10.244.1.11}")
	account := agentAccount(t, s.ControlPlane, "a")
	for name, credentials := range map[string][]string{
		"a kubelet's credential": {"--kubeconfig", s.KubeletKubeconfig(t, "a")},
		"the plugin's token":     {"--server", account.Server, "--service-account-dir", account.Dir, "--node-name", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHostTree(t, credentials...)
			subnetFile := filepath.Join(h.root, "subnet.env")
			must(t, os.WriteFile(subnetFile, []byte("FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.1.1/24\n"), 0o600))
			h.write(t, podsConflist, conflistOf(fmt.Sprintf(`{"type": "flannel", "subnetFile": %q, "ipam": {"dataDir": %q}}`, subnetFile, h.dataDir)))
			h.run(t, "install")
			plugin := h.plugin(t)
			config, err := sjson.SetRaw(plugin.Config, "ipam.ranges", `[[{"subnet": "10.244.1.0/24"}]]`) // as flannel does
			must(t, err)
			plugin.Config = config
			wantIn(t, plugin, byOffset, netip.MustParsePrefix("10.244.1.10/32"))
			wantIn(t, plugin, byAddress, netip.MustParsePrefix("10.244.1.11/32"))
		})
	}
}

func (s labelBed) testAnnotations(t *testing.T) {
	s.setPools(t)
	plugin, asked := s.plugin(t), netip.MustParsePrefix("10.244.1.10/32")
	const offset = `annotations: {ippool-ipam.io/offset: "10"}`
	dns, late, tenant := s.createPod(t, "kube-system", "dns", offset), s.createPod(t, "kube-system", "late", offset), s.createPod(t, "blog", "tenant", offset)
	dynamic := netip.MustParsePrefix("10.244.1.16/28")
	wantIn(t, plugin, dns, asked)
	s.wantRequests(t, "kube-system/pods/dns")

	secondary := dns
	secondary.IfName = "net1"
	wantIn(t, plugin, secondary, dynamic)
	wantIn(t, plugin, tenant, dynamic)
	wantIn(t, plugin.With("runtimeConfig", map[string]map[string]string{"io.kubernetes.cri.pod-annotations": {"other": ""}}), dns, dynamic)
	s.wantRequests(t)

	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantIn(t, plugin, dns, asked)
	wantIn(t, plugin, late, dynamic)
	s.proxy.InjectAll(controlplane.Refuse(http.StatusForbidden))
	wantIn(t, plugin, late, dynamic)
}

func (s labelBed) testBlocks(t *testing.T) {
	s.setPools(t, poolManifest("own", "podSelector: role=egress, priority: 1, subnets: [{cidr: 10.90.0.0/20, nodeMaskSize: 28}]"))
	plugin := s.plugin(t, `"podSubnet": "10.244.0.0/16"`)
	wantIn(t, plugin, s.createPod(t, "blog", "plain", ""), netip.MustParsePrefix("10.244.1.0/24"))
	if blocks := s.Kubectl.Run(t, "get", "ipblocks", "-o", "name"); blocks != "" {
		t.Errorf("a pod that the pool does not select claimed %s", blocks)
	}
	wantIn(t, plugin, s.createPod(t, "blog", "chosen", egressLabel), netip.MustParsePrefix("10.90.0.0/20"))
	s.Kubectl.Run(t, "delete", "ipblocks", "--all")
}

func (s labelBed) testReports(t *testing.T) {
	s.setPools(t, pciPool)
	o := newOperator(t, s.AdminKubeconfig(t))
	for namespace, want := range map[string]string{"shop": "get IPv4 from pci", "blog": "get IPv4 from default"} {
		if stdout, stderr, _ := o.run("", "explain", "a", "-n", namespace); !strings.Contains(string(stdout), want) {
			t.Errorf("explain for %s lacks %q:\n%s%s", namespace, want, stdout, stderr)
		}
	}
	if wide := s.Kubectl.Run(t, "get", "ipp", "-o", "wide"); !strings.Contains(wide, "POD SELECTOR") || !strings.Contains(wide, "tier=pci") {
		t.Errorf("kubectl shows:\n%s", wide)
	}

	found := reportOf[validate.Report](t, o, 0, "", "validate").Findings
	if len(found) != 1 || !strings.Contains(found[0].Message, "its release is not known") {
		t.Errorf("for a node without an agent, validate finds %v", found)
	}
	s.createPod(t, "kube-system", "installer", "labels: {app.kubernetes.io/name: ippool-ipam, app.kubernetes.io/component: agent}")
	finish := func(message string, status int, want ...string) {
		s.Kubectl.Run(t, "-n", "kube-system", "patch", "pod", "installer", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
			`{"status": {"initContainerStatuses": [{"name": "install", "state": {"terminated": {"exitCode": 0, "message": %q}}}]}}`, message))
		await.Until(t, "validate's status", func() error {
			if stdout, _, got := o.run("", "validate"); got != status {
				return fmt.Errorf("it is %d: %s", got, stdout)
			}
			return nil
		})
		wantFindings(t, reportOf[validate.Report](t, o, status, "", "validate").Findings, want...)
	}
	finish("", 1, "error node-behind node/a")
	finish(`{"poolFields": ["namespaceSelector", "podSelector"]}`, 0)
	s.Kubectl.Apply(t, poolManifest("db", "namespaces: [db], priority: 10, retain: 1h, subnets: [{cidr: 10.160.0.0/24}]"))
	finish(`{"poolFields": ["namespaceSelector", "podSelector"]}`, 1, "error node-behind node/a")
	finish(`{"poolFields": ["namespaceSelector", "podSelector", "retain"]}`, 0)
}
