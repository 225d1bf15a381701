//go:build e2e

package controlplane_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func TestControlPlane(t *testing.T) {
	cp := controlplane.Start(t)
	cp.Kubectl.Apply(t, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`)
	proxy := cp.StartProxy(t)
	getNode := func(k controlplane.Kubectl, flags ...string) error {
		_, err := k.Try(append([]string{"get", "--raw=/api/v1/nodes/a"}, flags...)...)
		return err
	}

	t.Run("the proxy keeps a certificate's identity", func(t *testing.T) {
		if err := getNode(controlplane.NewKubectl(t, proxy.KubeletKubeconfig(t, "a"))); err != nil {
			t.Error(err)
		}
		wantError(t, getNode(controlplane.NewKubectl(t, proxy.KubeletKubeconfig(t, "b"))), `"system:node:b" cannot get`)
		requests := proxy.TakeRequests()
		if !slices.ContainsFunc(requests, func(r controlplane.Request) bool {
			return r.User == "system:node:a" && r.Path == "/api/v1/nodes/a"
		}) {
			t.Errorf("node a's request is not among %v", requests)
		}
	})

	t.Run("the proxy keeps a token's identity", func(t *testing.T) {
		cp.Kubectl.Run(t, "create", "serviceaccount", "robot")
		kubeconfig := proxy.TokenKubeconfig(t, cp.Kubectl.Run(t, "create", "token", "robot"))
		wantError(t, getNode(controlplane.NewKubectl(t, kubeconfig)), `"system:serviceaccount:default:robot" cannot get`)
	})

	t.Run("faults", func(t *testing.T) {
		admin := controlplane.NewKubectl(t, proxy.AdminKubeconfig(t))
		defer proxy.InjectAll(nil)
		proxy.InjectAll(controlplane.Refuse(http.StatusTooManyRequests))
		wantError(t, getNode(admin), "TooManyRequests")

		proxy.InjectAll(controlplane.AfterEffect(controlplane.Refuse(http.StatusGatewayTimeout)))
		_, err := admin.Pipe(`{"metadata": {"name": "lost"}}`, "create", "--raw=/api/v1/nodes", "-f", "-")
		wantError(t, err, "Timeout")
		cp.Kubectl.Run(t, "get", "node", "lost")
	})

	t.Run("outages", func(t *testing.T) {
		cp.PauseAPIServer(t)
		wantError(t, getNode(cp.Kubectl, "--request-timeout=1s"), "exceeded")
		cp.ResumeAPIServer(t)
		cp.StopAPIServer(t)
		wantError(t, getNode(cp.Kubectl), "refused")
		cp.StartAPIServer(t)
		if err := getNode(cp.Kubectl); err != nil {
			t.Error(err)
		}
	})
}

func wantError(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v, want one that mentions %q", err, mention)
	}
}
