package plan

import (
	"fmt"
	"strings"
)

// A Reason is why an ADD gets no address. The plugin's error and ippoolctl's
// finding are both printed from it.
type Reason struct {
	// Node is empty if the reason is about a network, which Cause then names.
	Node string
	// Cause is a sentence. If OfNode is set, it lacks its subject, the node.
	Cause  string
	OfNode bool
	// Fix is what to do. It is empty if Cause says that too.
	Fix string
	// More is how to learn more from ippoolctl, whose own reports leave it out.
	More string
}

// String returns the plugin's message.
func (r Reason) String() string { return clauses(r.Message(), r.More) }

// Message returns the cause and the fix.
func (r Reason) Message() string {
	switch {
	case r.OfNode:
		r.Cause = fmt.Sprintf("node %q %s", r.Node, r.Cause)
	case r.Node != "":
		r.Cause = fmt.Sprintf("node %q: %s", r.Node, r.Cause)
	}
	return clauses(r.Cause, r.Fix)
}

// AboutNode is Message for a reader who has just been told the node's name.
func (r Reason) AboutNode() string {
	if r.OfNode {
		r.Cause = "it " + r.Cause
	}
	return clauses(r.Cause, r.Fix)
}

func clauses(first, second string) string { return strings.TrimSuffix(first+"; "+second, "; ") }

// brief lists the first two distinct items, and counts the rest.
func brief[T any](items []T, text func(T) string) string {
	const most = 2
	var texts []string
	seen := map[string]bool{}
	for _, item := range items {
		if s := text(item); !seen[s] {
			texts, seen[s] = append(texts, s), true
		}
	}
	if len(texts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(texts[:most], ", "), len(texts)-most)
	}
	return strings.Join(texts, ", ")
}
