//go:build e2e

package apiserver_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/controlplane"
)

// A lossyWatch stays open, and loses its events while losing is set.
type lossyWatch struct {
	http.ResponseWriter
	losing *atomic.Bool
}

func (w lossyWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w lossyWatch) Write(p []byte) (int, error) {
	if w.losing.Load() {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

// awaitListed waits until the agent's list of pods has a part, such as "running", with some text in it.
func (h hostTree) awaitListed(t *testing.T, part, text string) {
	t.Helper()
	await.Until(t, "the agent's list of pods", func() error {
		paths, _ := filepath.Glob(h.dataDir + "/_node/snapshot-*.pods")
		if len(paths) != 1 {
			return errors.New("there is none")
		}
		data, err := os.ReadFile(paths[0])
		if _, rest, _ := strings.Cut(string(data), `"`+part+`"`); err == nil && !strings.Contains(rest, text) {
			err = fmt.Errorf("no %s in %s", text, data)
		}
		return err
	})
}

func (s labelBed) testAgent(t *testing.T) {
	s.setPools(t, pciPool, egressPool)
	agentProxy, losing := s.StartProxy(t), map[string]*atomic.Bool{"/api/v1/pods": {}, "/api/v1/namespaces": {}}
	var watches atomic.Int32
	wantWatches := func(want int32) {
		t.Helper()
		await.Until(t, fmt.Sprint(want, " watches of Pods and Namespaces"), func() error {
			if got := watches.Load(); got != want {
				return fmt.Errorf("there are %d", got)
			}
			return nil
		})
	}
	agentProxy.Inject(func(r controlplane.Request) controlplane.Fault {
		if losing[r.Path] == nil || !r.Query.Has("watch") {
			return nil
		}
		return func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
			watches.Add(1)
			defer watches.Add(-1)
			apiserver.ServeHTTP(lossyWatch{w, losing[r.Path]}, request)
		}
	})
	h, flags := newAgentNode(t, s.ControlPlane, s.proxy.Endpoint, agentProxy.URL, `"resyncPeriod": "1h"`)
	agent := h.startAgent(t, flags...)
	agent.awaitReady(t)
	agent.awaitMetric(t, `addresses_capacity{family="IPv4",pool="egress"}`, 63)
	plugin, pods := h.plugin(t), 0
	start := func(namespace, metadata string) cnitest.Pod {
		pods++
		pod := s.createPod(t, namespace, fmt.Sprint("new-", pods), metadata)
		h.awaitListed(t, "starting", pod.ID)
		return pod
	}

	// On a busy machine an ADD may come too late for the agent's word.
	await.Until(t, "an ADD without a request", func() error {
		pod := start("shop", egressLabel)
		s.proxy.TakeRequests()
		wantIn(t, plugin, pod, egressPart)
		if requests := s.proxy.TakeRequests(); len(requests) > 0 {
			return fmt.Errorf("it made the requests %v", requests)
		}
		return nil
	})

	// A pod that ran before the plugin ever read its labels restarts in an outage.
	running := start("shop", egressLabel)
	s.Kubectl.Run(t, "-n", "shop", "patch", "pod", fmt.Sprint("new-", pods), "--subresource=status", "--type=merge", "-p", `{"status": {"phase": "Running"}}`)
	h.awaitListed(t, "running", running.ID)
	s.proxy.InjectAll(controlplane.Refuse(http.StatusServiceUnavailable))
	wantIn(t, plugin, running, egressPart)
	s.proxy.InjectAll(nil)

	// The agent's Namespaces are behind when a pod comes.
	losing["/api/v1/namespaces"].Store(true)
	s.Kubectl.Run(t, "label", "namespace", "blog", "tier=pci")
	wantIn(t, plugin, start("blog", ""), pciPart)

	// Its Pods are behind when one that has waited is relabelled, and when one is replaced.
	waiting := start("shop", "")
	losing["/api/v1/pods"].Store(true)
	time.Sleep(3 * time.Second) // the time for which the agent's word holds
	name := fmt.Sprint("new-", pods)
	s.Kubectl.Run(t, "-n", "shop", "label", "pod", name, "role=egress")
	wantIn(t, plugin, waiting, egressPart)
	s.Kubectl.Run(t, "-n", "shop", "delete", "pod", name, "--force")
	wantIn(t, plugin, s.createPod(t, "shop", name, ""), pciPart)

	// It watches only what its pools need: two phases of Pods, and Namespaces.
	wantWatches(3)
	losing["/api/v1/pods"].Store(false)
	s.Kubectl.Apply(t, poolManifest("db", "podSelector: app=db, subnets: [{cidr: 10.244.1.64/26}]"))
	s.Kubectl.Run(t, "delete", "ipp", "pci", "egress")
	agent.awaitMetric(t, `addresses_capacity{family="IPv4",pool="db"}`, 64)
	wantWatches(2)
	s.setPools(t)
	wantWatches(0)
	agent.awaitReady(t)
}

// TestAgentMemoryWithManyNamespaces logs its figure.
func TestAgentMemoryWithManyNamespaces(t *testing.T) {
	s := newLabelBed(t)
	client, err := kube.NewClient(s.AdminConfig(t))
	must(t, err)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 2000 {
		namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i), Labels: map[string]string{
			"group": fmt.Sprint(i % 200), "owner": fmt.Sprint("owner-", i), "pod-security.kubernetes.io/warn": "baseline",
		}}}
		group.Go(func() error {
			return client.Do(t.Context(), kube.Request{Verb: "create", Resource: kube.Namespaces, Body: namespace}, nil)
		})
	}
	must(t, group.Wait())
	var pools []string
	for i := range 200 {
		pools = append(pools, poolManifest(fmt.Sprint("pool-", i), fmt.Sprintf("namespaceSelector: group=%d, priority: 1, subnets: [{cidr: 10.244.1.%d/32}]", i, 50+i)))
	}
	s.setPools(t, pools...)
	s.Kubectl.Apply(t, namespaceManifest("late", `group: "7"`))

	h, flags := newAgentNode(t, s.ControlPlane, s.Endpoint, s.URL)
	agent := h.startAgent(t, flags...)
	pod := s.createPod(t, "late", "web", "")
	h.awaitListed(t, "starting", `"group":"7"`)
	result, err := h.plugin(t).Add(pod)
	if must(t, err); result.String() != "10.244.1.57/24" {
		t.Errorf("the pod got %s", result)
	}
	for range 50 { // Enough scrapes for the heap to reach its working size.
		agent.awaitMetric(t, `addresses_used{family="IPv4",pool="pool-7"}`, 1)
	}
	peak := peakResident(t, agent.PID())
	t.Logf("at most %.1f MiB resident", float64(peak)/(1<<20))
	if peak > agentMemoryLimit {
		t.Errorf("that is over %d MiB", agentMemoryLimit>>20)
	}
	files, _ := filepath.Glob(h.dataDir + "/_node/snapshot-*")
	for _, file := range files {
		if data, _ := os.ReadFile(file); strings.Contains(string(data), "team-") {
			t.Errorf("%s, which an ADD reads, has namespaces without a pod on the node", file)
		}
	}
}
