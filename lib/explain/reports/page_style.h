#pragma once

#include <string_view>

namespace polyc::explanation {

constexpr std::string_view page_style = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --faint: #5f6b7c; --rule: #dde1e8;
        --accent: #1f5fbf; --bad: #b3261e; --bad-wash: #fdeceb; --good: #17723b; --good-wash: #e4f5e9; --light: 86%; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161d; --card: #1b212b; --ink: #e2e7ef; --faint: #97a3b4; --rule: #323b49;
          --accent: #7fb0ff; --bad: #ff8d85; --bad-wash: #3b2224; --good: #77d59a; --good-wash: #1b3526; --light: 28%; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 22px 26px; max-width: 1700px; background: var(--page); color: var(--ink);
       font: 14px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 24px; overflow-wrap: anywhere; }
h1 small { font-size: 15px; font-weight: 400; color: var(--faint); }
h2 { margin: 0 0 8px; font-size: 15px; }
p { margin: 4px 0; }
code, pre { font: 12px/1.5 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: 0; overflow: auto; tab-size: 4; }
.faint, th, figcaption { color: var(--faint); }
.row { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 12px; }
section { flex: 1 1 340px; min-width: 0; padding: 13px 16px; overflow-x: auto; background: var(--card);
          border: 1px solid var(--rule); border-radius: 8px; }
section.wide { flex: 2.1 1 640px; }
section.figure { flex-basis: 150px; }
.figure b { display: block; font-size: 21px; }
.panel { max-height: 480px; overflow-y: auto; }
pre + pre { margin-top: 12px; }
.line { display: block; position: relative; padding-left: var(--in); text-indent: calc(-1 * var(--in));
        white-space: pre-wrap; overflow-wrap: anywhere; }
.numbered .line { margin-left: 5ch; }
.numbered .line::before { content: attr(data-n); position: absolute; left: -5ch; width: 4ch; text-indent: 0;
                          text-align: right; white-space: pre; color: var(--faint); }
.marked { background: var(--bad-wash); }
.added { background: var(--good-wash); }
.problem { margin-top: 8px; padding: 1px 0 1px 12px; border-left: 3px solid var(--bad); }
.problem b { color: var(--bad); font-weight: 600; }
.problem code { display: inline-block; padding: 2px 8px; border-radius: 4px; background: var(--good-wash); }
.fine { color: var(--good); }
table { width: 100%; border-collapse: collapse; }
table + table, pre + h2, table + p, figure + figure { margin-top: 12px; }
th, td { padding: 3px 14px 3px 4px; text-align: left; vertical-align: baseline; }
th { font-weight: 500; white-space: nowrap; }
tr + tr { border-top: 1px solid var(--rule); }
summary { padding: 3px 0; cursor: pointer; }
details > pre { margin: 4px 0 8px; }
figure { margin: 0; }
figcaption { margin-bottom: 6px; }
svg { display: block; max-width: 100%; margin: 0 auto; font-size: 11px; }
svg text { fill: var(--faint); }
.definitions { position: absolute; width: 0; height: 0; }
.middle, .thread, .name { text-anchor: middle; }
.right { text-anchor: end; }
svg .thread { font-size: 8px; fill: var(--ink); }
svg .axis { font-weight: 600; fill: var(--ink); }
svg .name { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: var(--ink); }
.warp0 { fill: hsl(212 65% var(--light)); } .warp1 { fill: hsl(38 70% var(--light)); }
.warp2 { fill: hsl(150 45% var(--light)); } .warp3 { fill: hsl(290 40% var(--light)); }
.warp4 { fill: hsl(185 50% var(--light)); } .warp5 { fill: hsl(10 60% var(--light)); }
.warp6 { fill: hsl(80 45% var(--light)); } .warp7 { fill: hsl(250 50% var(--light)); }
.tile, .block, .flow, .edge, .grid, .roof, .asked { fill: none; }
.tile { stroke: var(--ink); stroke-dasharray: 3 2; }
.block { stroke: var(--ink); stroke-width: 2.5; stroke-linecap: square; }
.flow { stroke: var(--bad); stroke-width: 1.1; marker-end: url(#flow); }
.flow-head { fill: var(--bad); }
.edge { stroke: var(--faint); stroke-width: 1.3; marker-end: url(#edge); }
.edge-head { fill: var(--faint); }
.node { fill: var(--page); stroke: var(--accent); }
.grid { stroke: var(--rule); }
.roof { stroke: var(--ink); stroke-width: 2; }
.ideal { fill: var(--accent); }
.asked { stroke: var(--bad); stroke-width: 2; }
)";

}  // namespace polyc::explanation
