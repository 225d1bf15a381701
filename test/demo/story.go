package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

func tell(out io.Writer, n node, rt runtime) error {
	s := &story{out: out, node: n, runtime: rt}
	web, encoder := pod{name: "web"}, pod{name: "encoder"}
	db, cache := pod{name: "db", wants: "10.244.1.200"}, pod{name: "cache", wants: "10.244.1.200"}

	s.heading("A node and a pool",
		"The demo keeps them in a file. In a cluster, they come from the API server.",
		"The pool offers the top half of the podCIDR to nodes labelled app=video.")
	s.label("")
	s.sideBySide(fmt.Sprintf(nodeManifest, ""), poolManifest)

	s.heading("A pod gets an address",
		"The node has no such label, so the address comes from the whole podCIDR.",
		"Addresses up to .16 are kept for pods that ask for a particular one.")
	s.add(web, "10.244.1.17/24")

	s.heading("A label makes the pool win",
		"Now the node is labelled app=video. The pool's priority is 10 and the",
		"podCIDR's is 0, so new pods get their addresses from the pool.")
	s.label("app: video")
	s.add(encoder, "10.244.1.128/24")

	s.heading("Two pods ask for the same address", "The first gets it. The second is refused, and told who has it.")
	s.add(db, "10.244.1.200/24")
	s.refuse(cache, "default/db")
	s.showHeld(3)

	s.heading("Deleting a pod releases its address", "Once db is deleted, cache can have 10.244.1.200.")
	s.del(db)
	s.add(cache, "10.244.1.200/24")

	s.heading("No address is left behind", "The other three pods are deleted too.")
	for _, p := range []pod{web, encoder, cache} {
		s.del(p)
	}
	s.showHeld(0)

	s.say("\nNothing is left running. To install on a cluster, see docs/install.md.")
	return s.err
}

// A story prints its steps until one fails, and skips the rest.
type story struct {
	out     io.Writer
	node    node
	runtime runtime
	chapter int
	err     error
}

func (s *story) say(format string, args ...any) {
	if s.err == nil {
		_, s.err = fmt.Fprintf(s.out, format+"\n", args...)
	}
}

func (s *story) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *story) heading(title string, text ...string) {
	s.chapter++
	s.say("\n%d. %s\n   %s\n", s.chapter, title, strings.Join(text, "\n   "))
}

// sideBySide prints two texts in columns. The right one is the longer.
func (s *story) sideBySide(left, right string) {
	lefts := strings.Split(left, "\n")
	for i, line := range strings.Split(strings.TrimSpace(right), "\n") {
		s.say("     %-34s%s", lefts[min(i, len(lefts)-1)], line)
	}
}

func (s *story) label(labels string) { s.fail(s.node.setLabels(labels)) }

func (s *story) call(verb string, p pod) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	line := s.runtime.commandLine(verb, p)
	if p.wants != "" && verb == "add" {
		line = "CNI_ARGS=IP=" + p.wants + " " + line
	}
	s.say("   $ %s", line)
	return s.runtime.call(verb, p)
}

func (s *story) add(p pod, want string) {
	var result struct {
		IPs []struct {
			Address string
			Gateway netip.Addr
		}
	}
	out, err := s.call("add", p)
	if err != nil {
		s.fail(err)
		return
	}
	if json.Unmarshal(out, &result) != nil || len(result.IPs) != 1 || result.IPs[0].Address != want {
		s.fail(fmt.Errorf("pod %s should have got %s, but the result is %s", p.name, want, out))
		return
	}
	ip := result.IPs[0]
	outcome := fmt.Sprintf("%s has %s", p.name, ip.Address)
	pinged, err := s.runtime.ping(p, ip.Gateway)
	s.fail(err)
	if pinged {
		outcome += fmt.Sprintf(", and can ping its gateway %s", ip.Gateway)
	}
	s.say("     %s", outcome)
}

func (s *story) refuse(p pod, holder string) {
	_, refusal := s.call("add", p)
	if refusal == nil || !strings.Contains(refusal.Error(), holder) {
		s.fail(fmt.Errorf("pod %s should have been told of %s, but got the error %q", p.name, holder, fmt.Sprint(refusal)))
		return
	}
	s.say("     %s", strings.Join(wrap("refused: "+refusal.Error(), 72), "\n     "))
	// A runtime follows a failed ADD with a DEL, which removes the interface.
	_, err := s.runtime.call("del", p)
	s.fail(err)
}

func (s *story) del(p pod) {
	_, err := s.call("del", p)
	s.fail(err)
}

func (s *story) showHeld(want int) {
	held, err := s.node.held()
	s.fail(err)
	if len(held) != want {
		s.fail(fmt.Errorf("%d addresses should be in use, but these are: %v", want, held))
	}
	list := "none"
	if len(held) > 0 {
		list = strings.Trim(fmt.Sprint(held), "[]")
	}
	s.say("\n   Addresses in use: %s", list)
}

func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
