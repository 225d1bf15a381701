package plan

// A Search takes the steps of a plan in the order of an ADD, and remembers why
// it passed each one.
type Search struct {
	plan   Plan
	misses []Miss
}

// Search starts at the plan's first step.
func (p Plan) Search() *Search { return &Search{plan: p} }

// Next returns the first remaining step that has addresses, or a way to get
// them. Its error is an [*InvalidError] or a [*ShortageError].
func (s *Search) Next() (Step, error) {
	shortage := &ShortageError{Node: s.plan.Node, Network: s.plan.Network, Misses: s.misses}
	if _, ok := shortage.Claimable(); ok {
		return Step{}, shortage // A new block comes before any lower priority.
	}
	for _, step := range s.Remaining() {
		if err := step.Err(s.plan.Node); err != nil {
			return Step{}, err
		}
		need, empty := step.IsEmpty()
		if !empty {
			return step, nil
		}
		s.Pass(need)
	}
	shortage.Misses = s.misses
	return Step{}, shortage
}

// Err returns an [*InvalidError] if a broken pool forbids using the step.
func (s Step) Err(node string) error {
	if len(s.Broken) == 0 {
		return nil
	}
	return &InvalidError{Node: node, Problem: s.Broken[0].String()}
}

// Pass leaves the current step, because it has no free address for need.
func (s *Search) Pass(need *Need) {
	s.misses = append(s.misses, Miss{Step: s.Remaining()[0], Need: need})
}

// Remaining returns the current step and those after it.
func (s *Search) Remaining() []Step { return s.plan.Steps[len(s.misses):] }

// Claimable returns the need that was not met, if a new block would meet it.
func (e *ShortageError) Claimable() (Need, bool) {
	if len(e.Misses) == 0 {
		return Need{}, false
	}
	need := e.Misses[len(e.Misses)-1].Need
	if need == nil {
		return Need{}, false
	}
	return *need, len(need.Claimable) > 0
}
