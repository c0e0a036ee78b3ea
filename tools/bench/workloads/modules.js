// Keeps node's own library busy for some seconds: inspecting, comparing, parsing and compressing.
const assert = require('assert'), fs = require('fs'), url = require('url'), util = require('util'), zlib = require('zlib');

fs.writeFileSync('jit-map', `/tmp/perf-${process.pid}.map`);
const tree = depth => depth ? {depth, name: 'node ' + depth, children: [tree(depth - 1), tree(depth - 1)]} : {};
for (const end = Date.now() + 6000; Date.now() < end;) {
  const text = util.inspect(tree(7), {depth: null});
  assert.deepStrictEqual(JSON.parse(JSON.stringify(tree(8))), tree(8));
  zlib.inflateSync(zlib.deflateSync(text));
  text.split('\n').forEach(line => url.parse('http://localhost/?line=' + encodeURIComponent(line), true));
}
