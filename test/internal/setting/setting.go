// Package setting reads the environment variables that size a long test.
package setting

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// number returns the variable's value, or fallback if it is not set.
func number(t testing.TB, name string, fallback int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q; set it to a whole number above 0", name, text)
	}
	return n
}

// StressCalls returns the number of calls to kill. The other stress tests grow with it.
func StressCalls(t testing.TB) int { return number(t, "STRESS_CALLS", 10_000) }

// StressSeed returns the seed of a run to repeat, or else a new one.
func StressSeed(t testing.TB) int { return number(t, "STRESS_SEED", 1+rand.IntN(1e9)) }
