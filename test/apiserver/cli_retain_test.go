//go:build e2e

package apiserver_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
	"github.com/ippool-ipam/ippool-ipam/internal/report/leases"
	"github.com/ippool-ipam/ippool-ipam/internal/report/release"
	"github.com/ippool-ipam/ippool-ipam/internal/report/status"
	"github.com/ippool-ipam/ippool-ipam/internal/report/validate"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

func TestCLIReportsOnRetainedAddresses(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "", "10.244.1.0/24")+nodeManifest("b", "", "10.244.2.0/24")+
		poolManifest("db", `priority: 10, retain: 1h, subnets: [{cidr: 10.60.0.0/29, exclude: [10.60.0.5-10.60.0.6]}]`))
	awaitPools(t, s.ControlPlane, 1)
	root, laptop := newOperator(t, ""), newOperator(t, s.AdminKubeconfig(t))
	plugin := root.join(t, s.proxy.KubeletKubeconfig(t, "a"), `"podSubnet": "10.244.0.0/16"`, `"timeout": "100s"`)
	s.storeRetained(t, attachedOn(s.node(t, "b"), "db-0", "10.60.0.2"), keptFor("db-1", "10.60.0.3", 0))
	pod := cnitest.NewPod(t, "first")
	result, err := plugin.Add(pod)
	must(t, err)
	if got := result.Addrs()[0].String(); got != "10.60.0.4" {
		t.Fatalf("got %s, want the last free address", got)
	}
	wantNotRetired := func() {
		t.Helper()
		if got := reportOf[leases.Report](t, root, 0, "", "leases").Leases; len(got) != 1 || got[0].Retired {
			t.Errorf("got %+v, want one lease that is not retired", got)
		}
	}

	// The pool is full, and the reports give the plugin's own reason.
	_, refusal := plugin.Add(cnitest.Pod{ID: "one-too-many"})
	cnitest.WantError(t, refusal, errcode.Exhausted)
	if got := reportOf[explain.Report](t, laptop, 1, "", "explain", "a").Node.Result; got.Code != errcode.Exhausted || !strings.Contains(refusal.Error(), got.Error) {
		t.Errorf("explain says %+v, and the plugin %q", got, refusal)
	}
	wantFindings(t, reportOf[status.Report](t, root, 1, "", "status").Findings, "error no-address node/a 100")
	wantNotRetired()

	s.Kubectl.Run(t, "patch", "ipblock", "10-60-0-3-32", "--type=merge", "-p", `{"status": {"released": "2020-01-01T00:00:00Z"}}`)
	if got := reportOf[status.Report](t, root, 0, "", "status").Networks[0].Ranges; len(got) != 1 || !got[0].Retained || got[0].Usage != (status.Usage{Total: 3, Used: 2, Free: 1}) {
		t.Errorf("got the ranges %+v, want the cluster's usage, with the expired address free", got)
	}
	root.wantOutput(t, 0, "66% on all nodes", "status")
	laptop.wantOutput(t, 0, "retains  10.60.0.0/29: single addresses via 10.60.0.1, 1 free", "explain", "b")
	wantFindings(t, reportOf[validate.Report](t, laptop, 0, "", "validate").Findings)

	binDir := filepath.Dir(binaries.Path(t, "host-local"))
	root.wantOutput(t, 0, "host-local will not release", "uninstall", "--dry-run", "--conf-dir", root.home, "--conf", "10-pods.conf", "--bin-dir", binDir)

	// In an outage a live pod is not blamed, and a release waits.
	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantFindings(t, reportOf[status.Report](t, root, 1, "", "status").Findings, "error no-address node/a 11", "warning source network/pods")
	wantNotRetired()
	must(t, pod.NetNS.Destroy())
	if got := reportOf[release.Report](t, root, 0, "", "gc"); len(got.Freed) != 1 || len(got.Findings) != 1 {
		t.Errorf("gc says %+v, want a lease freed and its release pending", got)
	}
	root.wantOutput(t, 1, "no pod here has 10.60.0.4", "status")
	s.proxy.InjectAll(nil)
	root.wantOutput(t, 0, "no pod here has 10.60.0.4", "status")
	root.wantOutput(t, 0, "Freed 0 leases", "gc")
	must(t, s.haveRetainedStates(t, "db-0 on b", "db-1 1h", "first"))

	// One node is wrongly declared off, and another is deleted with no controller running.
	result, err = plugin.Add(cnitest.NewPod(t, "second"))
	must(t, err)
	laptop.wantOutput(t, 0, "Detached", "release", "--force", result.Addrs()[0].String())
	wantFindings(t, reportOf[status.Report](t, root, 1, "", "status").Findings, "error address-detached network/pods")
	s.Kubectl.Run(t, "delete", "node", "b")
	wantFindings(t, reportOf[validate.Report](t, laptop, 0, "", "validate").Findings, "warning block-orphaned block/10-60-0-2-32")
}

func TestCLIStatusOfAPoolThatAStatefulSetFills(t *testing.T) {
	s := newTestbed(t, nodeManifest("a", "", "10.244.1.0/24")+
		poolManifest("db", `networks: [storage], priority: 10, retain: 1h, subnets: [{cidr: 10.60.0.0/30}]`))
	awaitPools(t, s.ControlPlane, 1)
	root := newOperator(t, "")
	plugin := root.join(t, s.KubeletKubeconfig(t, "a"), `"podSubnet": "10.244.0.0/16"`)
	s.storeRetained(t, keptFor("db-0", "10.60.0.2", 0))
	root.wantOutput(t, 0, "[pool-full]", "status")

	plugin.Config = strings.Replace(plugin.Config, `"pods"`, `"storage"`, 1)
	_, err := plugin.Add(cnitest.Pod{ID: "one-too-many"})
	cnitest.WantError(t, err, errcode.Exhausted)
	wantFindings(t, reportOf[status.Report](t, root, 1, "", "status").Findings, "error no-address node/a 100")
}
