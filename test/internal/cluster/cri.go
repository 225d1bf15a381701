package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
)

// A Sandbox is a pod without containers, made through CRI.
type Sandbox struct {
	ID    string
	Addrs []netip.Addr
}

// RunSandbox makes a sandbox as kubelet would, which calls ADD. The kubelet of
// a [Cluster] removes sandboxes that it does not know, unless it is stopped.
func (n *Node) RunSandbox(ctx context.Context, namespace, name string, annotations map[string]string) (Sandbox, error) {
	created, err := n.CRI.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: &cri.PodSandboxConfig{
		Metadata:    &cri.PodSandboxMetadata{Namespace: namespace, Name: name, Uid: rand.Text()},
		Annotations: annotations,
		Linux:       &cri.LinuxPodSandboxConfig{},
	}})
	if err != nil {
		return Sandbox{}, err
	}
	sandbox := Sandbox{ID: created.GetPodSandboxId()}
	reply, err := n.CRI.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: sandbox.ID})
	if err != nil {
		return sandbox, err
	}
	network := reply.GetStatus().GetNetwork()
	for _, ip := range append([]*cri.PodIP{{Ip: network.GetIp()}}, network.GetAdditionalIps()...) {
		addr, err := netip.ParseAddr(ip.GetIp())
		if err != nil {
			return sandbox, err
		}
		sandbox.Addrs = append(sandbox.Addrs, addr)
	}
	return sandbox, nil
}

// RemoveSandbox stops and removes a sandbox, which calls DEL.
func (n *Node) RemoveSandbox(ctx context.Context, sandbox Sandbox) error {
	if _, err := n.CRI.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: sandbox.ID}); err != nil {
		return err
	}
	_, err := n.CRI.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox.ID})
	return err
}

// NetworkReady returns why the runtime thinks that its network is not ready, or nil.
func (n *Node) NetworkReady(ctx context.Context) error {
	reply, err := n.CRI.Status(ctx, &cri.StatusRequest{})
	if err != nil {
		return err
	}
	for _, condition := range reply.GetStatus().GetConditions() {
		if condition.GetType() == cri.NetworkReady && !condition.GetStatus() {
			return fmt.Errorf("%s: %s", condition.GetReason(), condition.GetMessage())
		}
	}
	return nil
}

// AwaitNetwork waits until the runtime has a conflist that it can use.
func (n *Node) AwaitNetwork(t testing.TB) {
	t.Helper()
	await.Until(t, n.Name+"'s network", func() error { return n.NetworkReady(t.Context()) })
}

func dialCRI(t testing.TB, socket string) cri.RuntimeServiceClient {
	t.Helper()
	const redial = 100 * time.Millisecond
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: redial, Multiplier: 1, MaxDelay: redial},
			MinConnectTimeout: await.Timeout,
		}),
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return cri.NewRuntimeServiceClient(conn)
}
