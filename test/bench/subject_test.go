//go:build e2e

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/internal/plugin"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

// A subject is a plugin with a data directory of its own.
type subject struct {
	cnitest.Plugin
	b       *testing.B
	dataDir string
}

func newSubject(b *testing.B, path, ipamKeys string) subject {
	dataDir := b.TempDir()
	config := fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "bench", "type": "ptp",
		"ipam": {"type": %q, "dataDir": %q, "routes": [{"dst": "0.0.0.0/0"}], %s}}`, filepath.Base(path), dataDir, ipamKeys)
	return subject{cnitest.Plugin{Path: path, Config: config}, b, dataDir}
}

func hostLocal(b *testing.B, subnet string, held int) subject {
	return newSubject(b, binaries.Path(b, "host-local"), fmt.Sprintf(`"subnet": %q`, subnet)).holding(held)
}

func firstRelease(b *testing.B, kubeconfig string, held int) subject {
	path := freshCopy(b, filepath.Join(binaries.FirstRelease(b), "bin", binaries.Plugin))
	return newSubject(b, path, fmt.Sprintf(`"kubeconfig": %q, "resyncPeriod": %q`, kubeconfig, warm)).holding(held)
}

func (s subject) holding(held int) subject {
	for i := range held {
		s.call("ADD", kubePod(i, nil))
	}
	return s
}

// inMemory starts the subject anew on a file system where a sync costs nothing.
// No way of sharing syncs between calls could gain more than that.
func (s subject) inMemory() subject {
	if err := unix.Mount("tmpfs", s.dataDir, "tmpfs", 0, ""); err != nil {
		s.b.Fatal(err)
	}
	s.b.Cleanup(func() { _ = unix.Unmount(s.dataDir, unix.MNT_DETACH) }) // Removing the directory reports a failure.
	s.cycle(kubePod(0, nil))                                             // so that there is a snapshot
	return s
}

// ours makes its leases in this process, which is quicker and leaves the same state.
func ours(b *testing.B, kubeconfig, resyncPeriod string, held int) subject {
	s := newSubject(b, binaries.Path(b, binaries.Plugin), fmt.Sprintf(`"kubeconfig": %q, "resyncPeriod": %q`, kubeconfig, resyncPeriod))
	inProcess := plugin.Plugin{Host: liveness.Here()}
	for i := range held {
		pod := kubePod(i, nil)
		args := &skel.CmdArgs{ContainerID: pod.ID, IfName: "eth0", StdinData: []byte(s.Config)}
		for _, pair := range pod.Args {
			args.Args += strings.Join(pair[:], "=") + ";"
		}
		if _, err := inProcess.Add(args); err != nil {
			b.Fatal(err)
		}
	}
	s.cycle(kubePod(held, nil)) // so that there is a snapshot
	return s
}

// helper builds a program in testdata as the plugin is built.
func helper(b *testing.B, name string) string {
	built := filepath.Join(b.TempDir(), name)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", built, "./testdata/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return freshCopy(b, built)
}

// freshCopy writes each program in the same way, since that affects how fast it starts.
func freshCopy(b *testing.B, program string) string {
	path := filepath.Join(b.TempDir(), filepath.Base(program))
	if err := binaries.Copy(path, program); err != nil {
		b.Fatal(err)
	}
	return path
}

// kubePod has names as long as Kubernetes makes them.
func kubePod(n int, netns *nstest.NetNS) cnitest.Pod {
	pod := cnitest.Pod{ID: fmt.Sprintf("%064x", n), NetNS: netns}
	return pod.Named("production", fmt.Sprintf("frontend-7d9c6b8f54-%05d", n), fmt.Sprintf("%036d", n))
}

func (s subject) call(verb string, pod cnitest.Pod) time.Duration {
	cmd := s.Command(verb, pod)
	start := time.Now()
	out, err := cmd.Output()
	took := time.Since(start)
	if err != nil {
		s.b.Errorf("%s %s: %v: %s", s.Path, verb, err, out)
	}
	return took
}

func (s subject) cycle(pod cnitest.Pod) time.Duration { return s.call("ADD", pod) + s.call("DEL", pod) }
