//go:build e2e

package apiserver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
)

// conflistOf returns the network "pods" with these plugins.
func conflistOf(plugins string) string {
	return `{"cniVersion": "1.0.0", "name": "pods", "plugins": [` + plugins + `]}`
}

func TestInstallRefusesWhatItWouldBreak(t *testing.T) {
	cp := sharedCluster(t)
	const (
		ipam     = `"ipam": {"type": "host-local", "subnet": "10.244.1.0/24"}`
		loopback = `{"cniVersion": "1.0.0", "name": "lo", "type": "loopback"}`
	)
	works := conflistOf(`{"type": "ptp", ` + ipam + `}`)
	node := newKubeletTree(t, cp)
	for name, c := range map[string]struct {
		conflist, first string
		want            []string
		// allow is the plugin whose name lifts the refusal, if one does.
		allow string
	}{
		"the plugins are elsewhere": {
			conflist: conflistOf(`{"type": "macvlan", ` + ipam + `}`), want: []string{`plugin "macvlan"`, "/usr/lib/cni", "--bin-dir"}, allow: "macvlan",
		},
		"flannel's delegate is elsewhere": {
			conflist: conflistOf(`{"type": "flannel", "delegate": {"type": "ipvlan"}}`), want: []string{`plugin "ipvlan"`, "--bin-dir"},
		},
		"Antrea": {
			conflist: conflistOf(`{"type": "antrea", "ipam": {"type": "host-local"}}`), want: []string{`main plugin "antrea"`, "--allow-plugin"}, allow: "antrea",
		},
		"EKS": {
			conflist: conflistOf(`{"type": "aws-cni"}, {"type": "egress-cni", "ipam": {"type": "host-local", "ranges": [[{"subnet": "fd00::ac:0/118"}]]}}`),
			want:     []string{`main plugin "egress-cni"`},
		},
		"Calico": {
			conflist: conflistOf(`{"type": "calico", "ipam": {"type": "host-local", "subnet": "usePodCidr"}}`), want: []string{"Calico fills in only for host-local"},
		},
		"two range sets of one family": {
			conflist: conflistOf(`{"type": "ptp", "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.1.0/25"}], [{"subnet": "10.244.1.128/25"}]]}}`),
			want:     []string{"both 10.244.1.0/25 and 10.244.1.128/25"},
		},
		"loopback comes first":                  {conflist: works, first: loopback, want: []string{"00-first.conf", "only the loopback plugin"}},
		"loopback would shadow the new network": {first: loopback, want: []string{"00-first.conf", "only the loopback plugin"}},
		"a byte order mark":                     {conflist: "\uFEFF" + works, want: []string{"byte order mark", "no runtime can load it"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHostTree(t, node.credentials...)
			h.addPrograms(t, "antrea", "egress-cni", "calico", "portmap")
			for file, text := range map[string]string{podsConflist: c.conflist, "00-first.conf": c.first} {
				if text != "" {
					h.write(t, file, text)
				}
			}
			before := h.files(t)
			out, err := h.try(t, "install")
			if err == nil {
				t.Error("install succeeded")
			}
			wantPhrases(t, out, append(c.want, "nothing was changed")...)
			h.wantBrief(t, out)
			h.wantUntouched(t, before)
			if c.allow != "" {
				wantPhrases(t, h.run(t, "install", "--dry-run", "--allow-plugin", c.allow), "would replace")
			}
		})
	}
}

func TestInstallAsksThePluginsOfANewNetworkForTheirVersions(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	must(t, os.Remove(filepath.Join(h.confDir, podsConflist)))
	const old = "#!/bin/sh\n" + `echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.3.1", "0.4.0"]}'`
	for _, name := range []string{"ptp", "portmap"} {
		must(t, os.WriteFile(filepath.Join(h.binDir, name), []byte(old), 0o755))
	}
	out, _ := h.try(t, "install")
	wantPhrases(t, out, "nothing was changed", "does not support CNI 1.0.0", "--cni-version with one of 0.3.1, 0.4.0")
	wantPhrases(t, h.run(t, "install", "--cni-version", "0.4.0"), "created "+h.confDir+"/"+createdConflist)
}

func TestInstallKeepsANetworkWithCommentsWorking(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	commented := strings.NewReplacer(`"dataDir"`, `"Documentation": "/usr/share/doc", "_comment": "a", "dataDir"`, `{"subnet"`, `{"//": "b", "subnet"`).Replace(h.hostLocal())
	h.write(t, podsConflist, commented)
	h.run(t, "install")
	wantAdd(t, h.plugin(t), "x", "10.244.1.17/24")
	h.run(t, "uninstall")
	if got := h.read(t, podsConflist); got != commented {
		t.Errorf("the conflist came back as:\n%s", got)
	}
}

func TestInstallUnderIPv4OnlyFlannel(t *testing.T) {
	cp := sharedCluster(t)
	cp.Kubectl.Apply(t, nodeManifest("a", "", "10.244.1.0/24", "fd00:244:0:1::/64"))
	h := newHostTree(t, "--kubeconfig", cp.KubeletKubeconfig(t, "a"))
	subnetFile := filepath.Join(h.root, "subnet.env")
	h.write(t, podsConflist, conflistOf(fmt.Sprintf(`{"type": "flannel", "subnetFile": %q}`, subnetFile)))
	wantNoIPv6 := func(out string) {
		t.Helper()
		if strings.Contains(out, "fd00:244") {
			t.Errorf("pods get no IPv6 address, but install says:\n%s", out)
		}
	}
	wantNoIPv6(h.run(t, "install", "--dry-run"))
	must(t, os.WriteFile(subnetFile, []byte("FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.1.1/24\n"), 0o600))
	out := h.run(t, "install")
	wantPhrases(t, out, `pool "default" in 10.244.1.0/24`)
	wantNoIPv6(out)

	// flannel would log the annotations. The first release asked for them.
	switched := h.read(t, podsConflist)
	h.write(t, podsConflist, strings.Replace(switched, `"ipam"`, `"capabilities": {"`+conflist.AnnotationsCapability+`": true}, "ipam"`, 1))
	wantPhrases(t, h.run(t, "install"), "annotation are ignored under flannel")
	if got := h.read(t, podsConflist); strings.Contains(got+switched, conflist.AnnotationsCapability) {
		t.Errorf("flannel is passed the pods' annotations:\n%s\n%s", switched, got)
	}
}

func TestInstallLearnsThePodSubnetFromFlannelsFile(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	wantPhrases(t, h.run(t, "install", "--dry-run"), "pod subnet is unknown", "--set=podSubnet=CIDR")

	subnetFile := filepath.Join(h.root, "subnet.env")
	must(t, os.WriteFile(subnetFile, []byte("FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.1.1/24\n"), 0o600))
	h.write(t, podsConflist, conflistOf(fmt.Sprintf(`{"type": "flannel", "subnetFile": %q}`, subnetFile)))
	h.run(t, "install")
	wantPhrases(t, h.read(t, podsConflist), `"podSubnet": "10.244.0.0/16"`)

	// After a reboot, install may run before flannel has written its file again.
	must(t, os.Remove(subnetFile))
	wantPhrases(t, h.run(t, "install"), "nothing to change")
}

func TestInstallAgainAcceptsTheMainPluginThatItHasSwitchedBefore(t *testing.T) {
	h := newKubeletTree(t, sharedCluster(t))
	h.addPrograms(t, "ovs")
	original := strings.Replace(h.hostLocal(), "ptp", "ovs", 1)
	h.write(t, podsConflist, original)
	h.run(t, "install", "--allow-plugin", "ovs") // The first release needed no flag.
	h.write(t, podsConflist, original)           // As its provider does at each start.
	wantPhrases(t, h.run(t, "install"), "replaced "+h.confDir+"/"+podsConflist)
}
