//go:build e2e

package chaos_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// Every machine sees its own disk at the same paths, so a copy of one works on another.
const (
	diskDir    = "/var/lib/cni"
	binDir     = diskDir + "/bin"
	confDir    = diskDir + "/net.d"
	accountDir = diskDir + "/serviceaccount"
	template   = diskDir + "/template.conflist"
	stateDir   = diskDir + "/state"
)

// A release is a build of both programs.
type release struct {
	name, dir string
	// old says that this build has the first release's known faults.
	old bool
}

func today(t *testing.T) release {
	binaries.Path(t, binaries.Plugin)
	return release{name: "today's build", dir: filepath.Dir(binaries.Path(t, binaries.Ctl))}
}

func firstRelease(t *testing.T) release {
	return release{name: "the first release", dir: filepath.Join(binaries.FirstRelease(t), "bin"), old: true}
}

// A machine is a node without a kubelet: a network namespace, a disk and a boot ID.
type machine struct {
	w     *world
	name  string
	netns *nstest.NetNS
	addrs nstest.Addrs
	// dir holds the disk, and what else the machine has in place of the host's files.
	dir                           string
	bootID, machineID, systemUUID string

	nodeUID  string // empty while it has no Node
	group    string
	podCIDRs dualStack
	// postedBootID and outOfService are as its Node has them.
	postedBootID string
	outOfService bool

	release release
	token   token
	// caches says that resyncPeriod outlasts the round. Otherwise it is 0s.
	caches bool
	// clonedFrom is the machine whose name and token it has, until it is installed as itself.
	clonedFrom   *machine
	main, second *network
	pods         []*pod

	refused bool   // its connections to the API server are refused
	hidden  string // the prefix of the paths for which it gets a 404
	// refusedADDs counts failed ADDs, and lastBlindADD dates the last ADD that could not read the cluster.
	refusedADDs  int
	lastBlindADD time.Time

	machineHistory
}

type token struct{ text, nodeUID string }

func (w *world) newMachine(name string, lan *nstest.LAN) *machine {
	// The sandbox's /var/lib is a tmpfs, where syncs cost nothing.
	w.must(os.MkdirAll(diskDir, 0o755))
	dir, err := os.MkdirTemp(filepath.Dir(diskDir), "machine")
	w.must(err)
	m := &machine{w: w, name: name, netns: nstest.NewNetNS(w.t), dir: dir, group: "red", podCIDRs: podCIDRs[name]}
	w.must(m.netns.Do(skipDAD))
	m.addrs = lan.Join(w.t, m.netns)
	m.main = &network{m: m, name: "main"}
	w.machines = append(w.machines, m)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			m.logState()
		}
		m.powerOff()
		w.hiddenPaths.Delete(m.addrs.IPv4)
		w.must(errors.Join(m.netns.Destroy(), os.RemoveAll(dir)))
	})

	for _, path := range []string{binDir, confDir, accountDir} {
		w.must(os.MkdirAll(m.path(path), 0o755))
	}
	w.must(os.Symlink(binaries.Path(w.t, "ptp"), m.path(binDir+"/ptp")))
	w.must(binaries.Copy(m.path(accountDir+"/ca.crt"), w.CAFile))
	m.writeFile(template, `{"cniVersion": "1.0.0", "name": "main", "plugins": [{"type": "ptp", "ipam": {"type": "ippool-ipam"}}]}`)
	m.machineID = m.identify(machineIDFile, strings.ReplaceAll(w.uuid(), "-", ""))
	m.systemUUID = m.identify(systemUUIDFile, w.uuid())
	m.boot()
	return m
}

// The files from which a kubelet learns which machine it is on.
const (
	machineIDFile  = "/etc/machine-id"
	systemUUIDFile = "/sys/class/dmi/id/product_uuid"
)

// identify gives the machine its own copy of one of those files, and returns
// what a kubelet would read. It returns "" if the host has no such file to mount over.
func (m *machine) identify(file, id string) string {
	if _, err := os.Stat(file); err != nil {
		return ""
	}
	m.writeFile(file, id+"\n")
	return id
}

// path returns where the test finds a file of the machine.
func (m *machine) path(onMachine string) string { return filepath.Join(m.dir, onMachine) }

func (m *machine) writeFile(path, content string) {
	m.w.must(os.MkdirAll(filepath.Dir(m.path(path)), 0o755))
	m.w.must(os.WriteFile(m.path(path), []byte(content), 0o600))
}

func (m *machine) host() nstest.Host { return nstest.Host{NetNS: m.netns, BootID: m.bootID} }

// do calls fn where the processes that it starts see the machine's files.
// The host must have a boot ID, which gives it a mount namespace too.
func (m *machine) do(host nstest.Host, fn func() error) error {
	return host.Do(func() error {
		err := errors.Join(bind(m.path(diskDir), diskDir), bind("/run/netns", m.path("/run/netns")), bind(m.path("/run"), "/run"))
		for file, id := range map[string]string{machineIDFile: m.machineID, systemUUIDFile: m.systemUUID} {
			if id != "" {
				err = errors.Join(err, bind(m.path(file), file))
			}
		}
		if err != nil {
			return err
		}
		return fn()
	})
}

func bind(source, target string) error {
	return os.NewSyscallError("mount "+target, unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""))
}

// ctl runs the release's ippoolctl, and returns its standard output. Call it within [machine.do].
func (r release) ctl(args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(r.dir, binaries.Ctl), args...)
	cmd.Env, cmd.Stderr = []string{"IPPOOLCTL_CONF=" + confDir}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("ippoolctl %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, err
}

func (m *machine) ctl(r release, args ...string) (out []byte, err error) {
	err = m.do(m.host(), func() error {
		out, err = r.ctl(args...)
		return err
	})
	return out, err
}

// logState shows what the plugin made of a round that failed.
func (m *machine) logState() {
	leases, _ := m.ctl(m.w.today, "leases") // Whatever it printed will do.
	m.w.t.Logf("the leases on %s:\n%s", m.name, leases)
	for _, n := range m.networks() {
		log, _ := os.ReadFile(m.path(n.dataDir() + "/_node/ippool-ipam.log")) // It may have been wiped.
		lines := strings.SplitAfter(string(log), "\n")
		m.w.t.Logf("the end of the log of %s on %s:\n%s", n.name, m.name, strings.Join(lines[max(0, len(lines)-20):], ""))
	}
}

// install does what the DaemonSet's pod does when it starts.
func (m *machine) install(r release) error {
	if m.hasOrphanedToken() {
		m.expireToken() // Otherwise install would keep it, and only the agent would replace it.
	}
	m.writeFile(accountDir+"/token", m.podToken())
	resyncPeriod := "0s"
	if m.caches {
		resyncPeriod = "30m"
	}
	_, err := m.ctl(r, "install", "--node-name", m.name, "--server", m.w.proxyURL, "--service-account-dir", accountDir,
		"--bin-dir", binDir, "--conf-dir", confDir, "--template", template, "--no-provider",
		"--set", "dataDir="+m.main.dataDir(), "--set", fmt.Sprintf("podSubnet=%s,%s", podSubnet[0], podSubnet[1]),
		"--set", "resyncPeriod="+resyncPeriod, "--set", "timeout=1m")
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", m.path(confDir+"/ippool-ipam.d/kubeconfig"))
	m.w.must(err)
	m.release, m.token, m.clonedFrom = r, token{config.BearerToken, m.nodeUID}, nil
	if m.second != nil {
		m.second.copyMain()
	}
	return nil
}

// tryInstall lets install refuse, as it does if the pools leave the node no address.
func (m *machine) tryInstall(r release) {
	if err := m.install(r); err != nil {
		m.w.note("%v", err)
	}
}

func (m *machine) expireToken() {
	if m.token.text != "" {
		m.w.expiredTokens.Store(m.token.text, true)
	}
}

func (m *machine) boot() {
	m.bootID = m.w.uuid()
	m.w.must(os.RemoveAll(m.path("/run")))
	m.w.must(os.MkdirAll(m.path("/run/netns"), 0o755))
	m.noteBoot()
	m.postStatus()
}

func (m *machine) powerOff() {
	m.missedDEL = m.missedDEL || m.hasPods()
	m.destroy(m.pods...)
}

func (m *machine) reboot() {
	m.powerOff()
	m.boot()
}

func (m *machine) gc() {
	m.noteCall()
	_, err := m.ctl(m.release, "gc")
	m.w.must(err)
}
