package generator_test

import (
	"fmt"
	"log"

	"gresgen/examples"
	"gresgen/generator"
	"gresgen/templates"
)

func ExampleGenerate() {
	inv, err := examples.Load("workstation-display")
	if err != nil {
		log.Fatal(err)
	}
	display, err := generator.ParseSelector("name:GT 710")
	if err != nil {
		log.Fatal(err)
	}
	policy := generator.Policy{TypeStyle: generator.TypeShort, Exclude: []generator.Selector{display}}
	plan, err := generator.Generate(inv, policy)
	if err != nil {
		log.Fatal(err)
	}
	layout, _ := templates.Builtin("gres")
	text, _ := layout.Render(plan)
	fmt.Print(string(text))
	// Output: gpu:rtx2080ti:1,excluded:1
}
