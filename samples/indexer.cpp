// A toy search engine: the program behind the sample recordings and the benchmark's own inputs.
//
// usage: indexer [ROUNDS [CHECKSUM_PASSES]]
//
// checksum() takes about a fifth of the time at the default of 2 passes. 3 passes is a regression to find.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

namespace search {

using Postings = std::map<std::string, std::vector<int>>;

std::string make_document(std::mt19937& random) {
    std::string text;
    for (int word = 0; word < 400; word++) {
        for (unsigned code = random() % 5000 + 30; code > 0; code /= 26) text += char('a' + code % 26);
        text += ' ';
    }
    return text;
}

std::vector<std::string> tokenize(const std::string& text) {
    std::vector<std::string> words;
    for (size_t start = 0, end; (end = text.find(' ', start)) != std::string::npos; start = end + 1) {
        words.push_back(text.substr(start, end - start));
    }
    return words;
}

uint64_t checksum(const std::string& text, int passes) {
    uint64_t sum = 0;
    for (int pass = 0; pass < 5 * passes; pass++) {
        for (char letter : text) sum = (sum * 31 + letter) % 1000000007;
    }
    return sum;
}

void add_document(Postings& postings, const std::string& text, int id) {
    for (const std::string& word : tokenize(text)) postings[word].push_back(id);
}

std::vector<std::pair<int, int>> rank(const std::unordered_map<int, int>& scores) {
    std::vector<std::pair<int, int>> ranked(scores.begin(), scores.end());
    std::sort(ranked.begin(), ranked.end(), [](auto a, auto b) { return a.second > b.second; });
    return ranked;
}

size_t answer_query(Postings& postings, const std::string& query) {
    std::unordered_map<int, int> scores;
    for (const std::string& word : tokenize(query)) {
        for (int id : postings[word]) scores[id]++;
    }
    return rank(scores).size();
}

uint64_t build_index(Postings& postings, std::mt19937& random, int passes, int repeats) {
    uint64_t sum = 0;
    for (int id = 0; id < 200; id++) {
        std::string text = make_document(random);
        sum += checksum(text, id < repeats ? 2 * passes : passes);
        add_document(postings, text, id);
    }
    return sum;
}

uint64_t serve(Postings& postings, std::mt19937& random) {
    uint64_t hits = 0;
    for (int query = 0; query < 60; query++) hits += answer_query(postings, make_document(random));
    return hits;
}

}  // namespace search

int main(int count, char** arguments) {
    int rounds = count > 1 ? atoi(arguments[1]) : 20, passes = count > 2 ? atoi(arguments[2]) : 2;
    int repeats = count > 3 ? atoi(arguments[3]) : 0;
    std::mt19937 random(1);
    uint64_t result = 0;
    for (int round = 0; round < rounds; round++) {
        search::Postings postings;
        result += search::build_index(postings, random, passes, repeats);
        result += search::serve(postings, random);
    }
    printf("%llu\n", (unsigned long long)result);
}
