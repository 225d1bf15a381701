// Package controlplane runs a real etcd and kube-apiserver in the nstest
// sandbox, authorizing requests as a kubeadm cluster does.
package controlplane

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/daemon"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// ServiceSubnet is the cluster's range of service addresses.
const ServiceSubnet = "10.96.0.0/16,fd00:96::/112"

var (
	localhost  = netip.MustParseAddr("127.0.0.1")
	portsTaken atomic.Uint32
)

// A ControlPlane is an API server that lasts until the test ends. It has no
// controllers unless [ControlPlane.StartControllers] is called.
type ControlPlane struct {
	Endpoint

	// Kubectl acts as the administrator.
	Kubectl Kubectl
	// CAFile holds the certificate of the CA that signs for the server and its clients.
	CAFile string

	addr           netip.Addr
	etcdURL        string
	proxyCA        authority
	signingKeyFile string
	apiserver      *daemon.Daemon
}

// Start starts a control plane on the sandbox's loopback, and waits until it is
// ready. Any flags are added to the API server's.
func Start(t testing.TB, flags ...string) *ControlPlane {
	t.Helper()
	return StartAt(t, netip.AddrPortFrom(localhost, 0), flags...)
}

// StartAt is [Start] at another of the sandbox's addresses, such as that on an
// [nstest.LAN], which other namespaces can reach. Port 0 picks a free port.
func StartAt(t testing.TB, at netip.AddrPort, flags ...string) *ControlPlane {
	t.Helper()
	nstest.Require(t)
	if at.Port() == 0 {
		at = freePort(at.Addr())
	}
	cp := &ControlPlane{
		Endpoint: Endpoint{URL: "https://" + at.String(), ca: newAuthority(t, "cluster")},
		addr:     at.Addr(),
		etcdURL:  startEtcd(t),
		proxyCA:  newAuthority(t, "front-proxy"),
	}
	cp.Kubectl = NewKubectl(t, cp.AdminKubeconfig(t))
	cp.CAFile, cp.signingKeyFile = cp.ca.save(t)
	proxyCAFile, _ := cp.proxyCA.save(t)
	serverCert, serverKey := cp.ca.issueServer(t, at.Addr()).save(t)
	clientCert, clientKey := cp.ca.issueClient(t, "kube-apiserver", "system:masters").save(t)

	cp.apiserver = daemon.New(t, "kube-apiserver", append([]string{
		binaries.Installed(t, "kube-apiserver"),
		"--etcd-servers=" + cp.etcdURL,
		"--bind-address=" + at.Addr().String(),
		"--advertise-address=" + at.Addr().String(),
		"--secure-port=" + strconv.Itoa(int(at.Port())),
		"--endpoint-reconciler-type=none", // It refuses a loopback address.
		"--service-cluster-ip-range=" + ServiceSubnet,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--allow-privileged",
		"--client-ca-file=" + cp.CAFile,
		"--tls-cert-file=" + serverCert,
		"--tls-private-key-file=" + serverKey,
		"--requestheader-client-ca-file=" + proxyCAFile,
		"--requestheader-username-headers=" + userHeader,
		"--requestheader-group-headers=" + groupHeader,
		"--service-account-issuer=" + cp.URL,
		"--service-account-key-file=" + cp.signingKeyFile,
		"--service-account-signing-key-file=" + cp.signingKeyFile,
		"--kubelet-client-certificate=" + clientCert,
		"--kubelet-client-key=" + clientKey,
		"--kubelet-preferred-address-types=InternalIP",
	}, flags...)...)
	cp.StartAPIServer(t)
	return cp
}

// StopAPIServer kills the API server, so that connections are refused.
func (cp *ControlPlane) StopAPIServer(t testing.TB) {
	t.Helper()
	cp.apiserver.Kill(t)
}

// StartAPIServer brings a stopped API server back, with its data, and waits until it is ready.
func (cp *ControlPlane) StartAPIServer(t testing.TB) {
	t.Helper()
	cp.apiserver.Start(t)
	admin := cp.ca.issueClient(t, "admin", "system:masters")
	client := &http.Client{Transport: cp.ca.transport(t, admin), Timeout: 5 * time.Second}
	cp.apiserver.Await(t, func() error { return getOK(client, cp.URL+"/readyz") })
	// Readiness does not wait for the built-in namespaces.
	cp.apiserver.Await(t, func() error { return getOK(client, cp.URL+"/api/v1/namespaces/default") })
}

// PauseAPIServer freezes the API server, so that connections open and then hang.
func (cp *ControlPlane) PauseAPIServer(t testing.TB) {
	t.Helper()
	cp.apiserver.Signal(t, syscall.SIGSTOP)
}

// ResumeAPIServer lets a paused API server run again.
func (cp *ControlPlane) ResumeAPIServer(t testing.TB) {
	t.Helper()
	cp.apiserver.Signal(t, syscall.SIGCONT)
}

// StartControllers starts the scheduler, and the controller manager with any extra flags.
func (cp *ControlPlane) StartControllers(t testing.TB, managerFlags ...string) {
	t.Helper()
	start := func(name string, flags ...string) *daemon.Daemon {
		d := daemon.New(t, name, append([]string{
			binaries.Installed(t, name), "--kubeconfig=" + cp.AdminKubeconfig(t), "--leader-elect=false", "--secure-port=0",
		}, flags...)...)
		d.Start(t)
		return d
	}
	start("kube-scheduler")
	manager := start("kube-controller-manager", append([]string{
		"--root-ca-file=" + cp.CAFile,
		"--service-account-private-key-file=" + cp.signingKeyFile,
		"--service-cluster-ip-range=" + ServiceSubnet,
		"--flex-volume-plugin-dir=" + t.TempDir(), // The default is created on the host.
	}, managerFlags...)...)
	// No pod is admitted or started without these two.
	manager.Await(t, func() error {
		_, err := cp.Kubectl.Try("get", "serviceaccount/default", "configmap/kube-root-ca.crt")
		return err
	})
}

func startEtcd(t testing.TB) (url string) {
	t.Helper()
	url = "http://" + freePort(localhost).String()
	etcd := daemon.New(t, "etcd", binaries.Installed(t, "etcd"),
		"--data-dir="+t.TempDir()+"/etcd",
		"--listen-client-urls="+url,
		"--advertise-client-urls="+url,
		"--listen-peer-urls=http://127.0.0.1:0",
	)
	etcd.Start(t)
	etcd.Await(t, func() error { return getOK(&http.Client{Timeout: 5 * time.Second}, url+"/health") })
	return url
}

// freePort returns the next port from 20001, which is below the ephemeral range. Nothing
// else in the sandbox listens there, so a port stays free while its server is stopped.
func freePort(addr netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(addr, uint16(20000+portsTaken.Add(1)))
}

func getOK(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return nil
}
