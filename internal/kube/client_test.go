package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

func serve(t *testing.T, handler http.HandlerFunc) *kube.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAProxysAnswerIsAnOutage(t *testing.T) {
	ctx, block := t.Context(), cluster.Block{CIDR: netip.MustParsePrefix("10.0.0.0/24")}
	for _, answer := range []struct {
		code int
		body string
	}{
		{404, "<html>Not Found</html>"},
		{404, "404 page not found\n"},
		{404, ""},
		{200, ""},
		{200, "{}"},
		{200, "null"},
		{200, "<html>Sign in</html>"},
	} {
		c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(answer.code)
			_, _ = io.WriteString(w, answer.body)
		})
		errs := map[string]error{"DeleteBlock": c.DeleteBlock(ctx, block), "CreateBlock": c.CreateBlock(ctx, block)}
		_, errs["Pools"] = c.Pools(ctx, kube.CCE{})
		_, errs["NodeBlocks"] = c.NodeBlocks(ctx, "a")
		_, errs["Node"] = c.Node(ctx, "a")
		_, errs["Discover"] = clusterconfig.Discover(ctx, c)
		for call, err := range errs {
			if err == nil || errors.Is(err, kube.ErrNoNode) {
				t.Errorf("%s took %v for an answer: %v", call, answer, err)
			}
		}
	}
}

func TestARefusalNamesItsCauseOnce(t *testing.T) {
	for message, want := range map[string]string{
		`ipblocks.ippool-ipam.io is forbidden: User "system:node:a" cannot create resource "ipblocks" in API group "ippool-ipam.io" at the cluster scope`: `403 Forbidden: user "system:node:a" needs the permission to create ipblocks.ippool-ipam.io (see conf/rbac)`,
		`ipblocks "x" is forbidden: User "b" cannot get resource "ipblocks/status" in API group "ippool-ipam.io" at the cluster scope: no such role`:      `403 Forbidden: user "b" needs the permission to get ipblocks.ippool-ipam.io/status (see conf/rbac): "no such role"`,
		`ipblocks "x" is forbidden: ValidatingAdmissionPolicy 'own' with binding 'all' denied request: node a may not touch a block of node b`:            `create ipblocks: 403 Forbidden by policy "own": "node a may not touch a block of node b"`,
		`closed for the night`: `create ipblocks.ippool-ipam.io: 403 Forbidden: "closed for the night"; the credential needs the permission to create ipblocks.ippool-ipam.io (see conf/rbac)`,
	} {
		c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "message": %q}`, message)
		})
		if got := c.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Blocks}, nil); fmt.Sprint(got) != want {
			t.Errorf(" got %v\nwant %s", got, want)
		}
	}
}

func TestNoPartOfAListPassesForAList(t *testing.T) {
	const whole = `{"items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}], "kind": "NodeList", "metadata": {"resourceVersion": "2"}}`
	answers := make(chan string, 1)
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-answers) })
	answers <- whole
	if nodes, err := c.Nodes(t.Context()); err != nil || len(nodes) != 2 {
		t.Fatalf("got %v, %v", nodes, err)
	}
	bad := []string{`[]`, `{"items": []}`, `{"kind": "Status", "metadata": {}}`, `{"kind": "List", "items": 7, "metadata": {"resourceVersion": "1"}}`}
	for n := range whole {
		bad = append(bad, whole[:n])
	}
	for _, text := range bad {
		answers <- text
		if nodes, err := c.Nodes(t.Context()); err == nil {
			t.Errorf("%s gave %v", text, nodes)
		}
	}
}

// A runtime adds the plugin's stderr to its own log, or to the pod's error.
func TestTheClientLogsNothing(t *testing.T) {
	var log strings.Builder
	klog.SetSlogLogger(slog.New(slog.NewTextHandler(&log, nil)))
	defer klog.ClearLogger()
	for _, code := range []int{http.StatusOK, http.StatusInternalServerError} {
		c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Warning", `299 - "deprecated"`)
			w.Header().Set("Content-Length", "100") // The body is cut short.
			w.WriteHeader(code)
		})
		if _, err := c.Node(t.Context(), "a"); err == nil || log.Len() > 0 {
			t.Errorf("after a %d, got %v and the log %q", code, err, &log)
		}
	}
}

func TestACallEndsOnTimeThoughACredentialPluginHangs(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	// The plugin waits for as long as the test's directory exists.
	dir := t.TempDir()
	c, err := kube.NewClient(&rest.Config{Host: server.URL, ExecProvider: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode,
		Command: "sh", Args: []string{"-c", `while [ -d "$0" ]; do sleep 0.1; done`, dir},
	}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := c.Node(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(fmt.Sprint(err), "no answer from") {
		t.Errorf("got %v", err)
	}
}
