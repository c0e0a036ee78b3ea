// Parses log lines with regular expressions, counts them in maps and prints them to
// streams, for the seconds given. Optimised, most of its code is inlined templates.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iomanip>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

static std::string line(unsigned seed) {
	std::ostringstream out;
	out << "host" << seed % 97 << " GET /item/" << std::hex << seed % 4099 << std::dec << ' ' << 200 + seed % 5 << ' '
	    << std::fixed << std::setprecision(3) << seed % 1000 / 7.0;
	return out.str();
}

static size_t digest(unsigned &seed) {
	std::regex request(R"((\w+) (GET|PUT) (/[a-z]+/[0-9a-f]+) (\d+) ([\d.]+))");
	std::map<std::string, std::vector<double>> times;
	std::unordered_map<std::string, std::map<int, int>> statuses;
	for (int i = 0; i < 40; i++) {
		std::string text = line(seed = seed * 1664525 + 1013904223);
		std::smatch match;
		if (std::regex_search(text, match, request)) {
			double time;
			std::istringstream(match[5]) >> time;
			times[match[3]].push_back(time);
			statuses[match[1]][std::stoi(match[4])]++;
		}
	}
	std::vector<std::string> rows;
	for (auto &[path, all] : times)
		rows.push_back(std::to_string(*std::max_element(all.begin(), all.end())) + path);
	std::sort(rows.begin(), rows.end());
	return rows.size() + statuses.size();
}

int main(int argc, char **argv) {
	if (argc != 2)
		return 1;
	auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(atof(argv[1]));
	unsigned seed = 1;
	while (std::chrono::steady_clock::now() < end)
		if (digest(seed) == 0)
			return 1;
}
