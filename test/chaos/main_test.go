//go:build e2e

// Package chaos_test puts a small cluster through seeded faults, and asks the
// kernel after each whether two pods share an address. docs/reliability.md
// gives the method.
//
// To add a fault, add it to the table in moves_test.go. What must hold is in
// checks_test.go, and limits_test.go has the only exceptions. The moves and
// checks for a pool with retain are in the retain_ files.
//
// A failure prints its steps and a command that repeats its seed. Add -without
// REGEXP to that command to leave moves out.
package chaos_test

import (
	"flag"
	"fmt"
	"log"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
	"github.com/ippool-ipam/ippool-ipam/test/nstest"
)

var without = flag.String("without", "", "leave the moves that match this `regexp` out of random rounds, to narrow a failure down")

func TestMain(m *testing.M) {
	// The sandbox has no network to download the first release's modules from.
	if _, err := binaries.BuildFirstRelease(); err != nil {
		log.Fatal(err)
	}
	nstest.Main(m)
}

// A mix is the moves from which a round is dealt.
type mix struct {
	// longRun is the test that plays any seed of it.
	longRun string
	moves   []move
	retains bool
}

var (
	blocksMix = mix{longRun: "TestLongRun/blocks", moves: moves}
	retainMix = mix{longRun: "TestLongRun/retain", moves: withRetain(moves), retains: true}
)

func TestShortRun(t *testing.T) { playUntilAllAreMade(t, blocksMix, moves, 1000) }

func TestShortRunWithRetain(t *testing.T) { playUntilAllAreMade(t, retainMix, retainMoves, 2000) }

// playUntilAllAreMade plays the same seeds every time, as many as it takes to make the wanted moves.
func playUntilAllAreMade(t *testing.T, from mix, wanted []move, firstSeed int) {
	const minRounds, maxRounds = 2, 10
	c := sharedCluster(t)
	unmade := map[string]bool{}
	for _, mv := range enabled(t, wanted) {
		unmade[mv.name] = true
	}
	for round := 0; !t.Failed() && (round < minRounds || len(unmade) > 0); round++ {
		if round == maxRounds {
			t.Fatalf("%d rounds never made the moves %v", round, unmade)
		}
		for _, s := range playRound(t, c, from, firstSeed+round) {
			delete(unmade, s.move)
		}
	}
}

// playRound plays one seed on fresh machines, and returns its steps. Every
// fifth seed has every fault.
func playRound(t *testing.T, c *cluster, from mix, seed int) (steps []step) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		defer func() {
			if t.Failed() {
				t.Logf("to repeat: STRESS_SEED=%d STRESS_CALLS=1 go test -tags e2e,stress ./test/chaos -run %s -without %q", seed, from.longRun, *without)
			}
		}()
		w := newWorld(t, c, seed, today(t))
		defer func() { steps = w.steps }()
		end := w.checkAllComesFree
		if from.retains {
			w.createRetainPool()
			end = w.checkRetainedComeFree
		}
		w.must(w.playDeck(deal(w.rand, enabled(t, from.moves), seed%5 == 0)))
		w.must(end())
		t.Log(w.summary())
	})
	return steps
}
