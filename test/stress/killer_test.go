//go:build stress

package stress_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/types"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
)

var errKilled = errors.New("killed")

// A killer runs one worker's calls, and kills each at a random moment unless
// it has finished by then.
type killer struct {
	rand *rand.Rand
	// windows bound the delay before a kill, by verb. They follow the speed of
	// the machine, so that about two calls in three are killed.
	windows map[string]time.Duration

	calls     int
	kills     map[string]int // by verb
	underLock int
}

func newKiller(r *rand.Rand) *killer {
	return &killer{rand: r, windows: map[string]time.Duration{}, kills: map[string]int{}}
}

// call returns what the plugin printed, its refusal, or errKilled.
func (k *killer) call(plugin cnitest.Plugin, verb string, pod cnitest.Pod) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := plugin.Command(verb, pod)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := startUntilReading(cmd, plugin.Config); err != nil {
		return nil, err
	}
	window := cmp.Or(k.windows[verb], 4*time.Millisecond)
	delay := unix.NsecToTimespec(k.rand.Int64N(int64(window)))
	_ = unix.Nanosleep(&delay, nil) // It is finer than time.Sleep, and waking early does no harm.
	locked, err := killAndInspect(cmd.Process)
	exit := cmd.Wait()
	k.calls++
	switch {
	case err != nil:
		return nil, err
	case !cmd.ProcessState.Exited():
		k.kills[verb]++
		if locked {
			k.underLock++
		}
		k.windows[verb] = window + window/50
		return nil, errKilled
	}
	k.windows[verb] = window - window/25
	if exit == nil {
		return stdout.Bytes(), nil
	}
	var refusal types.Error
	if json.Unmarshal(stdout.Bytes(), &refusal) != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", verb, exit, &stdout, &stderr)
	}
	return nil, &refusal
}

// insist repeats a call until it is not killed, as a runtime would.
func (k *killer) insist(plugin cnitest.Plugin, verb string, pod cnitest.Pod) error {
	for {
		if _, err := k.call(plugin, verb, pod); !errors.Is(err, errKilled) {
			return err
		}
	}
}

// startUntilReading returns once the program reads its configuration, so that
// no kill is spent on the Go runtime's start. The padding overfills the pipe.
func startUntilReading(cmd *exec.Cmd, config string) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	size, err := unix.FcntlInt(w.Fd(), unix.F_SETPIPE_SZ, os.Getpagesize())
	if err == nil {
		cmd.Stdin = r
		err = cmd.Start()
	}
	if err := errors.Join(err, r.Close()); err != nil {
		return err
	}
	_, err = io.WriteString(w, config+strings.Repeat(" ", size))
	return err
}

// killAndInspect reports whether the process held a file lock as it died. It
// freezes the process to look, and never lets it run again.
func killAndInspect(p *os.Process) (locked bool, err error) {
	defer func() { err = errors.Join(err, unix.Kill(p.Pid, unix.SIGKILL)) }()
	if err := unix.Kill(p.Pid, unix.SIGSTOP); err != nil {
		return false, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, p.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}
	// A process that has exited has no descriptors.
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.Pid))
	for _, path := range descriptors {
		info, _ := os.ReadFile(path)
		locked = locked || bytes.Contains(info, []byte("FLOCK"))
	}
	return locked, err
}
