package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A pod is a name and, if it asks for one, an address.
type pod struct{ name, wants string }

func (p pod) cniArgs() string {
	args := "CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=" + p.name
	if p.wants != "" {
		args += ";IP=" + p.wants
	}
	return args
}

// A runtime plays containerd's part.
type runtime interface {
	// commandLine returns the call as a person would type it.
	commandLine(verb string, p pod) string
	// call makes the call, and returns the CNI result.
	call(verb string, p pod) ([]byte, error)
	// ping reports false if pods have no interfaces.
	ping(p pod, dst netip.Addr) (bool, error)
}

// cniTool gives each pod a network namespace and plugs it into a bridge.
type cniTool struct {
	node
	path string
	pods map[string]*nstest.NetNS
}

func newCNITool(n node) (cniTool, error) {
	_, bridgeErr := binaries.Build("bridge")
	path, err := binaries.Build("cnitool")
	conflist := fmt.Appendf(nil, `{"cniVersion": "1.1.0", "name": %q, "plugins": [{"type": "bridge", "isGateway": true, "ipam": %s}]}`, network, n.ipam())
	writeErr := os.WriteFile(filepath.Join(n.dir, "demo.conflist"), conflist, 0o600)
	return cniTool{n, path, map[string]*nstest.NetNS{}}, errors.Join(bridgeErr, err, writeErr)
}

func (cniTool) commandLine(verb string, p pod) string {
	return fmt.Sprintf("cnitool %s %s /run/netns/%s", verb, network, p.name)
}

func (c cniTool) call(verb string, p pod) ([]byte, error) {
	if c.pods[p.name] == nil {
		netns, err := nstest.CreateNetNS(p.name)
		if err != nil {
			return nil, err
		}
		c.pods[p.name] = netns
	}
	var stderr bytes.Buffer
	cmd := exec.Command(c.path, verb, network, c.pods[p.name].Path)
	cmd.Env = []string{"NETCONFPATH=" + c.dir, "CNI_PATH=" + filepath.Dir(c.path), p.cniArgs()}
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	// cnitool prints its usage after the error.
	if complaint, _, _ := strings.Cut(stderr.String(), "\n"); err != nil && complaint != "" {
		return nil, errors.New(strings.TrimPrefix(complaint, `Error: plugin type="bridge" failed (add): `))
	}
	return out, err
}

func (c cniTool) ping(p pod, dst netip.Addr) (bool, error) { return true, c.pods[p.name].Ping(dst) }

// direct calls the plugin as bridge would, and needs no privileges.
type direct struct {
	node
	plugin string
}

func (direct) commandLine(verb string, p pod) string {
	return fmt.Sprintf("CNI_COMMAND=%s CNI_CONTAINERID=%s ippool-ipam", strings.ToUpper(verb), p.name)
}

func (d direct) call(verb string, p pod) ([]byte, error) {
	cmd := exec.Command(d.plugin)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": "1.1.0", "name": %q, "ipam": %s}`, network, d.ipam()))
	cmd.Env = []string{
		"CNI_COMMAND=" + strings.ToUpper(verb), "CNI_CONTAINERID=" + p.name, "CNI_IFNAME=eth0",
		"CNI_NETNS=" + filepath.Join(d.dir, "no-netns"), "CNI_PATH=" + filepath.Dir(d.plugin), p.cniArgs(),
	}
	out, err := cmd.Output()
	if refusal := new(types.Error); err != nil && json.Unmarshal(out, refusal) == nil {
		return nil, refusal
	}
	return out, err
}

func (direct) ping(pod, netip.Addr) (bool, error) { return false, nil }
