package parallel_test

import (
	"strconv"
	"testing"

	"gresgen/internal/parallel"
)

func TestEveryItemComesOnceAndInOrderWithItsOwnResult(t *testing.T) {
	items := make([]int, 5001)
	for i := range items {
		items[i] = i
	}
	next := 0
	for item, result := range parallel.Map(items, strconv.Itoa) {
		if item != next || result != strconv.Itoa(next) {
			t.Fatalf("got %d and %s in the place of %d", item, result, next)
		}
		next++
	}
	if next != len(items) {
		t.Errorf("got %d items", next)
	}
}
