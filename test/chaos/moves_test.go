//go:build e2e

package chaos_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
)

// A move is something that happens to a machine, or to the cluster.
type move struct {
	name string
	// copies is how often a round makes the move, at most.
	copies int
	kind   moveKind
	can    func(*machine) bool
	do     func(*machine)
}

type moveKind int

const (
	routine moveKind = iota // is part of every round
	fault                   // is left out of some rounds, so that small combinations of faults are tried too
)

var moves = []move{
	// Pods.
	{"ADD", 26, routine, always, func(m *machine) { m.w.start(m.main.newPod()) }},
	{"ADD everywhere at once", 2, routine, always, func(m *machine) { m.w.burst() }},
	{"fill", 3, routine, always, (*machine).fill},
	{"DEL", 12, routine, (*machine).hasPods, func(m *machine) { m.anyPod().delete() }},
	{"drain", 3, routine, (*machine).hasPods, (*machine).drain},
	{"kill an ADD", 5, routine, always, func(m *machine) { m.main.newPod().startAndKill() }},
	{"kill a DEL", 3, routine, (*machine).hasPods, func(m *machine) { m.anyPod().deleteAndKill() }},
	{"lose a pod without a DEL", 3, fault, (*machine).hasPods, func(m *machine) { m.anyPod().lose() }},
	{"ADD with another dataDir", 5, fault, always, func(m *machine) { m.w.start(m.secondNetwork().newPod()) }},

	// Machines.
	{"reboot", 2, fault, always, (*machine).reboot},
	{"wipe the state", 2, fault, (*machine).hasPods, (*machine).wipe},
	{"tear the store", 2, fault, (*machine).hasPods, func(m *machine) { m.tear(storeFile) }},
	{"tear an address file", 1, fault, (*machine).hasPods, func(m *machine) { m.tear(addressFiles) }},
	{"tear the record of blocks", 1, fault, (*machine).hasPods, func(m *machine) { m.tear(blocksFile) }},
	{"tear the snapshot", 1, fault, (*machine).hasPods, func(m *machine) { m.tear(snapshotFile) }},
	{"boot a clone", 1, fault, (*machine).hasOriginal, (*machine).bootClone},
	{"status", 2, routine, always, func(m *machine) { m.status() }},
	{"gc", 1, routine, always, (*machine).gc},
	{"gc without capabilities", 1, fault, (*machine).hasPods, (*machine).gcWithoutCapabilities},
	{"gc in another namespace", 1, fault, (*machine).hasPods, (*machine).gcInAnotherNamespace},
	{"downgrade", 2, fault, (*machine).canInstall, func(m *machine) { m.tryInstall(firstRelease(m.w.t)) }},
	{"upgrade", 4, routine, (*machine).needsInstall, func(m *machine) { m.tryInstall(m.w.today) }},

	// The way to the API server.
	{"refuse connections", 1, fault, (*machine).isConnected, (*machine).refuseConnections},
	{"404 for custom resources", 1, fault, (*machine).isConnected, func(m *machine) { m.hide("/apis/") }},
	{"404 for everything", 1, fault, (*machine).isConnected, func(m *machine) { m.hide("/") }},
	{"reconnect", 3, routine, (*machine).isCutOff, (*machine).reconnect},

	// Nodes and pools.
	{"delete the Node", 2, fault, (*machine).isRegistered, (*machine).deleteNode},
	{"expire the token", 2, routine, (*machine).hasOrphanedToken, (*machine).expireToken},
	{"collect garbage", 3, routine, (*machine).hasOrphanedBlocks, func(m *machine) { m.w.collectGarbage() }},
	{"register the Node", 3, routine, (*machine).canRegister, (*machine).register},
	{"relabel the Node", 2, fault, (*machine).isRegistered, (*machine).relabel},
	{"edit a pool", 3, routine, always, func(m *machine) { m.w.editPool() }},
	{"delete a pool", 1, fault, func(m *machine) bool { return len(m.w.pools) > 0 }, func(m *machine) {
		m.w.deletePool(pick(m.w.rand, slices.Sorted(maps.Keys(m.w.pools))...))
	}},
}

func always(*machine) bool { return true }

func (m *machine) hasPods() bool      { return len(m.pods) > 0 }
func (m *machine) hasOriginal() bool  { return len(m.originals()) > 0 }
func (m *machine) isCutOff() bool     { return m.refused || m.hidden != "" }
func (m *machine) isConnected() bool  { return !m.isCutOff() }
func (m *machine) isRegistered() bool { return m.nodeUID != "" }
func (m *machine) canRegister() bool  { return m.isConnected() && !m.isRegistered() }
func (m *machine) canInstall() bool   { return m.isConnected() && m.isRegistered() }

func (m *machine) needsInstall() bool {
	return m.canInstall() && (m.release != m.w.today || !m.hasOwnToken())
}

// hasOwnToken reports whether the plugin's token is bound to the machine's present Node.
func (m *machine) hasOwnToken() bool { return m.isRegistered() && m.token.nodeUID == m.nodeUID }

func (m *machine) hasOrphanedToken() bool { return m.clonedFrom == nil && !m.hasOwnToken() }

func (m *machine) hasOrphanedBlocks() bool {
	return slices.ContainsFunc(m.w.blocks(), func(b block) bool { return b.node == m.name && b.nodeUID != m.nodeUID })
}

func enabled(t *testing.T, moves []move) []move {
	unwanted, err := regexp.Compile(*without)
	if err != nil {
		t.Fatalf("-without: %v", err)
	}
	return slices.DeleteFunc(slices.Clone(moves), func(mv move) bool { return *without != "" && unwanted.MatchString(mv.name) })
}

// deal returns a round's moves in order: the routine ones, and either every
// fault or about three in five.
func deal(r *rand.Rand, from []move, everyFault bool) (deck []move) {
	for _, mv := range from {
		if mv.kind == routine || everyFault || r.IntN(5) < 3 {
			deck = append(deck, slices.Repeat([]move{mv}, mv.copies)...)
		}
	}
	r.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}
