// Package parallel spreads the work on a fleet's nodes over the machine's cores.
package parallel

import (
	"iter"
	"runtime"
	"slices"
	"sync"
)

// Map yields each item with its result, in order. Only a few results are held at a time.
func Map[Item, Result any](items []Item, work func(Item) Result) iter.Seq2[Item, Result] {
	const itemsPerWorker = 32
	return func(yield func(Item, Result) bool) {
		for batch := range slices.Chunk(items, itemsPerWorker*runtime.GOMAXPROCS(0)) {
			results := make([]Result, len(batch))
			var workers sync.WaitGroup
			for start := 0; start < len(batch); start += itemsPerWorker {
				workers.Go(func() {
					for i := start; i < min(start+itemsPerWorker, len(batch)); i++ {
						results[i] = work(batch[i])
					}
				})
			}
			workers.Wait()
			for i, item := range batch {
				if !yield(item, results[i]) {
					return
				}
			}
		}
	}
}
