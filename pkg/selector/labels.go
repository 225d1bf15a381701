package selector

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// A Workload is a [Pod] with its labels and those of its namespace. It is comparable.
type Workload struct {
	Pod
	NamespaceLabels Labels `json:"namespaceLabels,omitzero"`
	PodLabels       Labels `json:"podLabels,omitzero"`
}

// Labels is what is known of the labels of a Pod or a Namespace. The zero value
// knows nothing, and so meets no selector, not even one such as !spot.
type Labels struct {
	form  labelsForm
	lines string // pairs or requirements, sorted, one on each line
}

type labelsForm int

const (
	unknown labelsForm = iota
	exactly
	meeting
)

// LabelsOf returns the labels of an object, which may have none.
func LabelsOf(set map[string]string) Labels {
	var pairs []string
	for key, value := range set {
		pairs = append(pairs, key+"="+value)
	}
	return newLabels(exactly, pairs)
}

// Meeting returns Labels that stand for every object that a selector matches. They
// meet the selector's own requirements and no others, so any pool that selects them
// also selects each of those objects. An empty selector gives the zero Labels.
func Meeting(selector string) Labels {
	c, _ := parseCondition(selector)
	if !c.isSet() {
		return Labels{}
	}
	return newLabels(meeting, c.texts())
}

func newLabels(form labelsForm, lines []string) Labels {
	slices.Sort(lines)
	return Labels{form, strings.Join(lines, "\n")}
}

// String returns the labels, or the selector that they meet, as kubectl writes them.
func (l Labels) String() string { return strings.ReplaceAll(l.lines, "\n", ",") }

// MarshalText is [Labels.String].
func (l Labels) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// facts are Labels in a form that is quick to test.
type facts struct {
	form labelsForm
	set  labels.Set // if exactly
	met  []string   // if meeting
}

func (l Labels) facts() facts {
	f := facts{form: l.form}
	switch {
	case l.form == meeting:
		f.met = strings.Split(l.lines, "\n")
	case l.lines != "":
		f.set = labels.Set{}
		for pair := range strings.SplitSeq(l.lines, "\n") {
			key, value, _ := strings.Cut(pair, "=")
			f.set[key] = value
		}
	}
	return f
}

// A subject is a Workload that is ready to be held against many pools.
type subject struct {
	Pod
	namespace, pod facts
}

func (w Workload) subject() subject {
	return subject{w.Pod, w.NamespaceLabels.facts(), w.PodLabels.facts()}
}

// A condition is a pool's namespaceSelector or podSelector. The zero value is none.
type condition struct {
	requirements []requirement
	// unreadable says that the selector is broken, and so might match any labels.
	// Its whole text then stands as one requirement.
	unreadable bool
}

func parseCondition(text string) (condition, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return condition{[]requirement{{text: strconv.Quote(text)}}, true}, err
	}
	var c condition
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		c.requirements = append(c.requirements, requirement{r, r.String()})
	}
	return c, nil
}

func (c condition) isSet() bool { return len(c.requirements) > 0 }

func (c condition) texts() []string {
	texts := make([]string, len(c.requirements))
	for i, r := range c.requirements {
		texts[i] = r.text
	}
	return texts
}

// unmet returns the first requirement that is not known to hold, or "".
func (c condition) unmet(f facts) string {
	for i := range c.requirements {
		r := &c.requirements[i]
		if met := f.form == exactly && (c.unreadable || r.Matches(f.set)) || slices.Contains(f.met, r.text); !met {
			return r.text
		}
	}
	return ""
}

// isOpen reports whether the condition waits for labels that are not known.
func (c condition) isOpen(f facts) bool { return c.isSet() && f.form == unknown }

func (c condition) mayHold(f facts) bool { return c.isOpen(f) || c.unmet(f) == "" }
