package results

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart is an SVG with a bar for each row's first figure, and a line for its spread.
func (t *Table) chart() string {
	const (
		left  = 170.0
		width = 340.0
		step  = 22
	)
	top := 0.0
	for _, row := range t.Rows {
		top = max(top, slices.Max(append([]float64{row.Figures[0].Value}, row.Figures[0].Spread...)))
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="570" height="%d" `+
		`font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/><text x="%v" y="15" font-weight="bold">%s</text>
`, step*len(t.Rows)+30, left, html.EscapeString(t.Head[1]))
	for i, row := range t.Rows {
		figure := row.Figures[0]
		y := 24 + step*i
		color := "#aab"
		if strings.HasPrefix(row.Label, "lameduck") {
			color = "#e9a13b"
		}
		ends := append([]float64{figure.Value}, figure.Spread...)
		low := left + width*slices.Min(ends)/top
		high := left + width*slices.Max(ends)/top
		fmt.Fprintf(&svg, `<text x="%v" y="%d" text-anchor="end">%s</text>`, left-8, y+12, html.EscapeString(row.Label))
		fmt.Fprintf(&svg, `<rect x="%v" y="%d" width="%.0f" height="16" fill="%s"/>`,
			left, y, width*figure.Value/top, color)
		fmt.Fprintf(&svg, `<path d="M%.0f %dH%.0f" stroke="black"/><text x="%.0f" y="%d">%s</text>`+"\n",
			low, y+8, high, high+6, y+12, short(figure.Value))
	}
	return svg.String() + "</svg>\n"
}
