//go:build stress

package stress_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/ippool-ipam/ippool-ipam/internal/plugin/errcode"
	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/internal/cnitest"
	"github.com/ippool-ipam/ippool-ipam/test/internal/setting"
)

// Two networks share a podCIDR of five addresses, and every worker calls for
// every pod, so that most calls contend with another.
const (
	historyNode   = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "spec": {"podCIDR": "10.1.0.0/29"}}`
	firstHost     = 2
	hosts         = 5
	podsPerNet    = 4
	stepsOfWorker = 25
)

var networks = []string{"red", "blue"}

// An owner is a pod on a network. The zero owner holds the free addresses.
type owner struct{ network, id string }

// holders is the model's state: the owner of each address.
type holders [hosts]owner

type input struct {
	verb string
	owner
	request int // for ADD, an index into holders, or -1
}

type output struct {
	code uint
	host int // for an ADD that succeeded
}

// step says whether a plugin that served one call at a time could answer so.
// GC is told that its pod alone has gone.
func (h holders) step(in input, out output) (bool, holders) {
	held := slices.Index(h[:], in.owner)
	switch {
	case in.verb == "DEL" || in.verb == "GC":
		if held >= 0 {
			h[held] = owner{}
		}
		return out.code == 0, h
	case in.verb == "CHECK" && held >= 0:
		return out.code == 0, h
	case in.verb == "CHECK":
		return out.code == errcode.Mismatch, h
	case held >= 0 && (in.request < 0 || in.request == held):
		return out == output{host: held}, h
	case in.request >= 0 && (held >= 0 || h[in.request] != owner{}):
		return out.code == errcode.Unavailable, h
	case !slices.Contains(h[:], owner{}):
		return out.code == errcode.Exhausted, h
	case out.code != 0 || h[out.host] != owner{} || in.request >= 0 && in.request != out.host:
		return false, h
	}
	h[out.host] = in.owner
	return true, h
}

var model = porcupine.Model{
	Init: func() any { return holders{} },
	Step: func(state, in, out any) (bool, any) { return state.(holders).step(in.(input), out.(output)) },
}

func TestHistoriesAreLinearizable(t *testing.T) {
	random, count := newRand(t), max(2, setting.StressCalls(t)/250)
	overlapping := 0
	for range count {
		history := record(t, random)
		if !porcupine.CheckOperations(model, history) {
			for _, op := range history {
				t.Logf("%d-%d %+v: %+v", op.Call, op.Return, op.Input, op.Output)
			}
			t.Fatal("no order of these calls explains their answers")
		}
		for _, op := range history {
			if slices.ContainsFunc(history, func(other porcupine.Operation) bool {
				return other.ClientId != op.ClientId && other.Call < op.Return && op.Call < other.Return
			}) {
				overlapping++
			}
		}
	}
	calls := count * workers * stepsOfWorker
	t.Logf("%d histories, %d calls, %d of them overlapping another: all linearizable", count, calls, overlapping)
	if overlapping < calls/2 {
		t.Error("too few calls overlapped to show anything")
	}
}

func TestModelRefusesWrongAnswers(t *testing.T) {
	a, b := owner{"red", "a"}, owner{"blue", "b"}
	first := porcupine.Operation{Input: input{"ADD", a, -1}, Output: output{host: 0}, Call: 0, Return: 1}
	for name, second := range map[string]porcupine.Operation{
		"a doubled address": {Input: input{"ADD", b, -1}, Output: output{host: 0}},
		"a lost address":    {Input: input{"ADD", b, -1}, Output: output{code: errcode.Exhausted}},
		"a second lease":    {Input: input{"ADD", a, -1}, Output: output{host: 1}},
		"a forgotten lease": {Input: input{"CHECK", a, -1}, Output: output{code: errcode.Mismatch}},
	} {
		second.Call, second.Return = 2, 3
		if porcupine.CheckOperations(model, []porcupine.Operation{first, second}) {
			t.Errorf("the model accepts %s", name)
		}
	}
}

func record(t *testing.T, random *rand.Rand) []porcupine.Operation {
	dir := t.TempDir()
	manifest := filepath.Join(dir, "node.json")
	if err := os.WriteFile(manifest, []byte(historyNode), 0o600); err != nil {
		t.Fatal(err)
	}
	plugin := cnitest.NewPlugin(t, binaries.Plugin, fmt.Sprintf(
		`{"cniVersion": "1.1.0", "ipam": {"dataDir": %q, "manifests": %q, "timeout": "2m"}}`, filepath.Join(dir, "data"), manifest))

	history := make([]porcupine.Operation, workers*stepsOfWorker)
	start := time.Now()
	var group errgroup.Group
	for worker := range workers {
		r := fork(random)
		group.Go(func() error {
			for i := range stepsOfWorker {
				in, called := randomInput(r), time.Since(start)
				out, err := perform(plugin, in)
				if err != nil {
					return fmt.Errorf("%+v: %w", in, err)
				}
				history[worker*stepsOfWorker+i] = porcupine.Operation{
					ClientId: worker, Input: in, Output: out, Call: int64(called), Return: int64(time.Since(start)),
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	return history
}

func podID(i int) string { return fmt.Sprintf("pod-%d", i) }

func randomInput(r *rand.Rand) input {
	verbs := []string{"ADD", "ADD", "ADD", "ADD", "DEL", "GC", "CHECK"}
	in := input{verbs[r.IntN(len(verbs))], owner{networks[r.IntN(len(networks))], podID(r.IntN(podsPerNet))}, -1}
	if in.verb == "ADD" && r.IntN(4) == 0 {
		in.request = r.IntN(hosts)
	}
	return in
}

// perform fails only for an answer that the model cannot represent.
func perform(plugin cnitest.Plugin, in input) (out output, err error) {
	plugin, pod := plugin.With("name", in.network), cnitest.Pod{ID: in.id}
	switch in.verb {
	case "ADD":
		if in.request >= 0 {
			pod.Args = [][2]string{{"IP", hostAddr(in.request).String()}}
		}
		var result cnitest.Result
		if result, err = plugin.Add(pod); err == nil {
			for out.host < hosts && hostAddr(out.host) != result.Addrs()[0] {
				out.host++
			}
			if out.host == hosts {
				return out, fmt.Errorf("%s is not for pods", result)
			}
		}
	case "GC":
		var others []cnitest.Pod
		for i := range podsPerNet {
			if podID(i) != in.id {
				others = append(others, cnitest.Pod{ID: podID(i)})
			}
		}
		err = plugin.GC(others...)
	default:
		_, err = plugin.Call(in.verb, pod)
	}
	if out.code = cnitest.Code(err); out.code != 0 {
		return out, nil
	}
	return out, err
}

func hostAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 1, 0, byte(firstHost + i)}) }
