// Reads and prints formulas in bulk. It knows the grammars, and Python what the tokens mean.
// It declines any text that is wrong or unusual, and Python then reads that, or says what is wrong.

#include <algorithm>
#include <map>
#include <new>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using Text = std::string_view;

constexpr int PLAIN_NUMBER = -1;  // in place of an arity
struct Declined {};

void require(bool is_usual) {
    if (!is_usual) throw Declined{};
}

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_control(char c) { return (unsigned char)c < ' ' && !is_space(c); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || (c & 0x80); }
bool starts_number(Text text) { return !text.empty() && (is_digit(text[0]) || text[0] == '.'); }

// Steps over the start of the text, and returns that.
Text take(Text& text, size_t length) {
    const Text taken = text.substr(0, length);
    text.remove_prefix(length);
    return taken;
}

template <class Belongs>
Text take_while(Text& text, Belongs belongs) {
    return take(text, std::find_if_not(text.begin(), text.end(), belongs) - text.begin());
}

void skip_spaces(Text& text) {
    while (!text.empty() && is_space(text[0])) text.remove_prefix(1);
}

bool take_one_of(Text& text, Text characters) {
    const bool is_there = !text.empty() && characters.find(text[0]) != Text::npos;
    if (is_there) text.remove_prefix(1);
    return is_there;
}

// The length of the number that the text starts with, or 0. Python works out its value.
size_t number_length(Text text) {
    if (!starts_number(text.substr(text.substr(0, 1) == "-"))) return 0;
    Text rest = text;
    take_one_of(rest, "-");
    size_t digits = take_while(rest, is_digit).size();
    if (take_one_of(rest, ".")) digits += take_while(rest, is_digit).size();
    if (Text exponent = rest; digits && take_one_of(exponent, "eE")) {
        take_one_of(exponent, "+-");
        if (!take_while(exponent, is_digit).empty()) rest = exponent;
    }
    return digits ? text.size() - rest.size() : 0;
}

// The nodes of all the trees in postfix order, and each different token at each of its arities.
struct Scanned {
    std::vector<Node> nodes;
    std::string tokens;  // with a NUL after each
    std::vector<i64> arities;
    std::map<int, std::unordered_map<Text, int>> numbers;  // of the tokens, by arity

    void add(Text token, int arity) {
        const auto [entry, is_new] = numbers[arity].try_emplace(token, (int)arities.size());
        if (is_new) {
            tokens.append(token).push_back('\0');
            arities.push_back(arity);
        }
        Node node{};
        node.arity = std::max(arity, 0);
        node.label = entry->second;
        node.size = 1;
        for (int operand = 0; operand < arity; ++operand)
            node.size += nodes[nodes.size() - node.size].size;
        nodes.push_back(node);
    }

    // Numbers the last tree's nodes in prefix order. An operand's own follow those of earlier ones.
    void finish_tree(size_t first) {
        for (size_t at = nodes.size(); at-- > first;) {
            int stop = nodes[at].origin + nodes[at].size;
            for (size_t child = at - 1; stop > nodes[at].origin + 1; child -= nodes[child].size)
                nodes[child].origin = stop -= nodes[child].size;
        }
    }
};

// An operator that awaits its last operand, or a bracket that is still open.
struct Pending {
    Text name;  // empty for a plain bracket
    int operands;
    int rank = RANK_BRACKET;
};

// The sign that the text starts with. Its rank is that of a bracket if there is none.
Pending sign_at(Text text) {
    skip_spaces(text);
    for (const auto& [sign, rank] : BINARY_SIGNS) {  // the longer ones first
        if (text.substr(0, sign.size()) == sign) return {sign, 2, rank};
    }
    return {};
}

// Reads one text, as the notations in permprune_core/text/dialects do.
struct Parser {
    Text rest;
    i64 grammar;
    Scanned& out;
    std::vector<Pending> pending{};

    void read() {
        require(std::none_of(rest.begin(), rest.end(), [](char c) { return is_control(c); }));
        if (grammar == GRAMMAR_CALLS) calls();
        if (grammar == GRAMMAR_LISP) lisp();
        if (grammar == GRAMMAR_INFIX || grammar == GRAMMAR_INFIX_WITH_SIGNED_BASES) infix();
        require(!peek() && pending.empty());
    }

    // The next character that is not a space, or 0 at the end.
    char peek() {
        skip_spaces(rest);
        return rest.empty() ? 0 : rest[0];
    }

    bool skip(char wanted) { return peek() == wanted && (take(rest, 1), true); }

    // Takes one or more characters, less any spaces at their end.
    template <class Belongs>
    Text word(Belongs belongs) {
        skip_spaces(rest);
        Text taken = take_while(rest, belongs);
        while (!taken.empty() && is_space(taken.back())) taken.remove_suffix(1);
        require(!taken.empty());
        return taken;
    }

    void leaf(Text text) { out.add(text, number_length(text) == text.size() ? PLAIN_NUMBER : 0); }

    // Applies the last pending operator, or closes the last bracket.
    void pop() {
        require(!pending.empty() && pending.back().operands);
        if (!pending.back().name.empty()) out.add(pending.back().name, pending.back().operands);
        pending.pop_back();
    }

    void reduce(int least_rank) {
        while (!pending.empty() && pending.back().rank >= least_rank) pop();
    }

    void next_argument() {
        require(!pending.empty() && !pending.back().name.empty());
        ++pending.back().operands;
    }

    void calls() {
        const auto in_name = [](char c) { return c != '(' && c != ')' && c != ','; };
        while (true) {
            Text name = word(in_name);
            for (; skip('('); name = word(in_name)) pending.push_back({name, 1});
            leaf(name);
            while (skip(')')) pop();
            if (!skip(',')) return;
            next_argument();
        }
    }

    void lisp() {
        const auto in_atom = [](char c) { return c != '(' && c != ')' && !is_space(c); };
        while (true) {
            if (skip('('))
                pending.push_back({word(in_atom), 0});
            else
                leaf(word(in_atom));
            while (skip(')')) pop();
            if (pending.empty()) return;
            next_argument();
        }
    }

    // The shunting-yard method.
    void infix() {
        while (true) {
            operand();
            for (; skip(')'); pop()) reduce(RANK_COMPARISON);
            if (const Pending sign = sign_at(rest); sign.rank != RANK_BRACKET) {
                take(rest, sign.name.size());
                reduce(sign.rank + (sign.rank == RANK_POWER || sign.rank == RANK_COMPARISON));
                const bool follows_one = !pending.empty() && pending.back().rank == RANK_COMPARISON;
                require(!(follows_one && sign.rank == RANK_COMPARISON));
                pending.push_back(sign);
                continue;
            }
            reduce(RANK_COMPARISON);
            if (!skip(',')) return;
            next_argument();
        }
    }

    // Reads signs and opening brackets, and then one leaf.
    void operand() {
        while (true) {
            const char next = peek();
            if (const size_t length = number_length(rest); length && (next != '-' || !is_base()))
                return out.add(take(rest, length), PLAIN_NUMBER);
            if (next == '-' || next == '~') {
                pending.push_back({take(rest, 1), 1, RANK_PREFIX});
                require(!(next == '-' && peek() && starts_number(rest) && !is_base()));
            } else if (starts_name(next)) {
                const Text name = word([](char c) { return starts_name(c) || is_digit(c); });
                if (!skip('(')) return out.add(name, 0);
                pending.push_back({name, 1});
            } else if (skip('(')) {
                pending.push_back({{}, 1});
            } else {
                require(skip('+'));
            }
        }
    }

    // Whether a number comes next that is raised to a power, and so leaves its minus outside.
    bool is_base() {
        const Text after = rest.substr(number_length(rest));
        return grammar == GRAMMAR_INFIX && sign_at(after).rank == RANK_POWER;
    }
};

// Several texts end to end.
struct Texts {
    const char* bytes;
    const i64* offsets;
    Text operator[](i64 number) const {
        return {bytes + offsets[number], size_t(offsets[number + 1] - offsets[number])};
    }
};

int rank_of_leaf(Text leaf) {
    return leaf.substr(0, 1) == "-" ? RANK_PREFIX : starts_number(leaf) ? RANK_NUMBER : RANK_ATOM;
}

}  // namespace

// Hands a result to Python, which copies it.
using Deliver = void (*)(const void* bytes, i64 length);

// Delivers the nodes, the tokens and their arities. Returns false if out of memory.
EXPORTED bool scan(const char* bytes, const i64* offsets, i64 count, i64 grammar, i64* lengths,
                   Deliver deliver) try {
    Scanned out;
    for (i64 number = 0; number < count; ++number) {
        const size_t first = out.nodes.size();
        try {
            Parser{Texts{bytes, offsets}[number], grammar, out}.read();
            out.finish_tree(first);
        } catch (const Declined&) {
            out.nodes.resize(first);
        }
        lengths[number] = out.nodes.size() - first;
    }
    deliver(out.nodes.data(), out.nodes.size() * sizeof(Node));
    deliver(out.tokens.data(), out.tokens.size());
    deliver(out.arities.data(), out.arities.size() * sizeof(i64));
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

// As print_trees in permprune_core/text/printer.py. The pieces are the opening, the two separators
// and the closing of each shape, and then the leaves. Delivers the trees end to end.
EXPORTED bool print(const Node* nodes, const i64* looks, const i64* roots, i64 count,
                    const Shape* shapes, i64 shape_count, const char* bytes, const i64* offsets,
                    i64* ends, Deliver deliver) try {
    const Texts pieces{bytes, offsets};
    const auto leaf = [&](i64 node) { return pieces[4 * shape_count + looks[node]]; };
    struct Item {
        Text text;
        i64 node = -1;  // if it is not finished text
    };
    std::string out;
    std::vector<Item> pending;
    for (i64 tree = 0; tree < count; ends[tree++] = out.size()) {
        for (pending.push_back({{}, roots[tree]}); !pending.empty();) {
            const auto [text, node] = pending.back();
            pending.pop_back();
            if (node < 0 || !nodes[node].arity) {
                out += node < 0 ? text : leaf(node);
                continue;
            }
            const Shape& shape = shapes[looks[node]];
            const i64 own = 4 * looks[node];
            pending.push_back({pieces[own + 3]});
            for (i64 slot = nodes[node].arity - 1, operand = node - 1; slot >= 0;
                 --slot, operand -= nodes[operand].size) {
                const int rank = nodes[operand].arity ? shapes[looks[operand]].rank
                                                      : rank_of_leaf(leaf(operand));
                const bool is_loose =
                    (slot ? shape.brackets_rest : shape.brackets_first) >> rank & 1;
                if (is_loose) pending.push_back({")"});
                pending.push_back({{}, operand});
                if (is_loose) pending.push_back({"("});
                pending.push_back({pieces[slot ? own + 1 + (slot - 1) % 2 : own]});
            }
        }
    }
    deliver(out.data(), out.size());
    return true;
} catch (const std::bad_alloc&) {
    return false;
}
