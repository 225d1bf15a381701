// Package await polls until a condition holds.
package await

import (
	"testing"
	"time"
)

// Timeout is generous, for busy machines: only a failing test waits that long.
const Timeout = 2 * time.Minute

// Until polls check until it returns nil, and fails the test with its last
// error after [Timeout].
func Until(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Timeout, what, check)
}

// Within is [Until] with another time limit.
func Within(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}
