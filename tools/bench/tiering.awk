# SPDX-License-Identifier: GPL-2.0
#
# Turns the logs of tools/bench/tiering-guest, each named WORKLOAD.POLICY, into a table and an SVG plot.

BEGIN {
	# A phase is judged by its last seconds. It has converged once a window has this much of the best.
	LAST = 15
	WINDOW = 3
	CONVERGED = 0.9
	PAGES_A_MIB = 256
	WIDTH = 360
	HEIGHT = 150
	split("rpmu balancing tuned damon", policies)
	color["rpmu"] = "#0072b2"
	color["balancing"] = "#d55e00"
	color["tuned"] = "#cc79a7"
	color["damon"] = "#009e73"
	printf "%-8s %-10s %9s %13s %13s %11s %9s %13s\n", "workload", "policy", "fast MiB", "best share %",
		"% of the best", "converged s", "moved MiB", "at end, %/min"
}

function share(from, to,    near, far) {
	near = nears[phase, to] - nears[phase, from]
	far = fars[phase, to] - fars[phase, from]
	return near / (near + far + !(near + far))
}

function both(values) {
	return values[0] " / " values[1]
}

BEGINFILE {
	parts = split(FILENAME, path, /[\/.]/)
	workload = path[parts - 1]
	policy = path[parts]
	if (!(workload in panel))
		panel[workload] = panels++
	phase = moved = most = 0
	points = ""
}

$1 == "capacity" { capacity = $2 }

$1 == "second" {
	seconds = $2
	nears[phase, $2] = $3
	fars[phase, $2] = $4
	moves[phase, $2] = $5
}

$1 == "best" {
	best = $2 / $3
	bests[phase] = sprintf("%.0f", 100 * best)
	reached[phase] = sprintf("%.0f", 100 * share(seconds - LAST, seconds) / best)
	churn[phase] = sprintf("%.1f", 100 * (moves[phase, seconds] - moves[phase, seconds - LAST]) * 60 / LAST / capacity)
	moved += moves[phase, seconds]
	converged[phase] = "-"
	for (second = seconds; second >= WINDOW; second--)
		if (share(second - WINDOW, second) >= CONVERGED * best)
			converged[phase] = second
	for (second = 1; second <= seconds; second++)
		points = points sprintf(" %.0f,%.0f", WIDTH * (phase + second / seconds) / 2,
			HEIGHT * (1 - share(second - 1, second) / best))
	phase++
}

$1 == "held" && $2 > most { most = $2 }

ENDFILE {
	printf "%-8s %-10s %4.1f/%4.1f %13s %13s %11s %9.0f %13s\n", workload, policy, capacity / PAGES_A_MIB,
		most / PAGES_A_MIB, both(bests), both(reached), both(converged), moved / PAGES_A_MIB, both(churn)
	lines[workload] = lines[workload] sprintf("<polyline fill='none' stroke='%s' stroke-width='2' points='%s'/>\n",
		color[policy], points)
}

function text(x, y, words, attributes) {
	printf "<text x='%d' y='%d' %s>%s</text>\n", x, y, attributes, words >plot
}

END {
	print "<!-- SPDX-License-Identifier: GPL-2.0 -->" >plot
	printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='12'>\n",
		2 * (WIDTH + 70), 50 + int((panels + 1) / 2) * (HEIGHT + 60) >plot
	print "<rect width='100%' height='100%' fill='white'/>" >plot
	text(50, 20, "The fast node's share of the misses, against the best possible, on the model")
	for (i = 1; i in policies; i++)
		text(470 + 75 * i, 20, policies[i], "font-weight='bold' fill='" color[policies[i]] "'")
	for (workload in panel) {
		printf "<g transform='translate(%d,%d)'>\n", 50 + panel[workload] % 2 * (WIDTH + 70),
			60 + int(panel[workload] / 2) * (HEIGHT + 60) >plot
		text(0, -14, workload, "font-weight='bold'")
		printf "<path fill='none' stroke='#bbb' d='M0 0H%dV%dH0ZM%d 0V%d'/>\n%s", WIDTH, HEIGHT, WIDTH / 2, HEIGHT,
			lines[workload] >plot
		text(-5, 4, "100%", "text-anchor='end'")
		text(-5, HEIGHT + 4, "0", "text-anchor='end'")
		text(WIDTH / 2, HEIGHT + 16, "the hot set moves", "text-anchor='middle'")
		text(WIDTH, HEIGHT + 16, 2 * seconds " s", "text-anchor='end'")
		print "</g>" >plot
	}
	print "</svg>" >plot
}
