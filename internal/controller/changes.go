package controller

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// batchSize bounds the Nodes or blocks that one reconcile writes to, so that it ends in time.
const batchSize = 250

// changes are what a view calls for.
type changes struct {
	offers []offer
	// unrecorded are podCIDRs that have no block yet. They need one, because a
	// plugin that claims a block looks at no other Node.
	unrecorded []cluster.Block
	// unwanted blocks will never be podCIDRs, unless they have changed since.
	unwanted []cluster.BlockRecord
	// orphans are blocks whose Node seems to be gone.
	orphans  []cluster.BlockRecord
	warnings []warning
}

// An offer is the podCIDRs that a node is to get.
type offer struct {
	node   cluster.Node
	claims []cluster.Block
}

func planChanges(v view, pools *selector.Set, services []netip.Prefix, hosts cluster.Hosts) changes {
	var todo changes
	for name, list := range v.podBlocks {
		n, exists := v.byName[name]
		for _, b := range list {
			if !exists || !block.BelongsTo(b.Block, n.UID) {
				todo.orphans = append(todo.orphans, b)
			}
		}
	}
	chooser := newChooser(pools, v, services, hosts)
	for _, n := range v.nodes {
		switch {
		case !isWaiting(n):
			todo.addServed(v, n)
		case len(todo.offers) < batchSize:
			todo.addWaiting(v, n, chooser)
		}
	}
	return todo
}

func (todo *changes) addWaiting(v view, n cluster.Node, chooser *chooser) {
	claims, err := chooser.choose(n)
	if err != nil {
		todo.warnings = append(todo.warnings, noPodCIDR(n, err))
	} else {
		todo.offers = append(todo.offers, offer{n, claims})
	}
	for _, b := range v.blocksOf(n) {
		// A confirmed block may be on its way to the Node this very moment.
		if !b.Confirmed && !slices.Contains(block.CIDRs(claims), b.CIDR) {
			todo.unwanted = append(todo.unwanted, b)
		}
	}
}

func (todo *changes) addServed(v view, n cluster.Node) {
	cidrs := podCIDRsOf(n)
	for _, b := range v.blocksOf(n) {
		if !slices.Contains(cidrs, b.CIDR) {
			todo.unwanted = append(todo.unwanted, b)
		}
	}
	for _, cidr := range cidrs {
		if _, ok := v.find(n, cidr); ok {
			continue
		}
		claim := claimOn(n, cidr, selector.DefaultPool)
		if !slices.Contains(block.CIDRs(v.all), cidr) {
			todo.unrecorded = append(todo.unrecorded, claim)
		}
		switch rival := block.Judge(claim, v.all).Rival; {
		case rival == nil:
		case rival.Retained != nil:
			todo.warnings = append(todo.warnings, warning{n, reasonOverlap, fmt.Sprintf(
				"podCIDR %s covers %s, which pool %q retains for pod %q, so pods may share it; move the pool out of the pod subnet", cidr, rival.Retained.IP, rival.Pool, rival.Retained.Holder.Pod())})
		case v.isInUse(*rival):
			todo.warnings = append(todo.warnings, warning{n, reasonOverlap, fmt.Sprintf(
				"podCIDR %s overlaps block %s of node %q, so pods may share addresses; drain one of the nodes and delete its Node", cidr, rival.CIDR, rival.Node)})
		}
	}
}
