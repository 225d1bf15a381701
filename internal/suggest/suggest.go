// Package suggest finds the word that someone probably meant to type.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word most like word, ignoring case, and whether it
// is close enough to offer. Of equally close words it takes the first.
func Nearest(word string, known []string) (string, bool) {
	word = strings.ToLower(word)
	nearest, least := "", 0
	for _, candidate := range known {
		// Two edits cover swapped letters, but could remake a very short word.
		limit := min(max(2, len(candidate)/3), len(candidate)-1)
		if len(word) > len(candidate)+limit {
			continue // also spares a huge input the quadratic comparison
		}
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance <= limit && (nearest == "" || distance < least) {
			nearest, least = candidate, distance
		}
	}
	return nearest, nearest != ""
}
