// Reads and prints formulas in bulk. It knows the grammars but no names, which Python looks up.
// It declines any text that is wrong or unusual, and Python then reads that, or says what is wrong.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using Text = std::string_view;

constexpr int PLAIN_NUMBER = -1;  // in place of an arity
constexpr i64 LARGEST_EXPONENT = 1LL << 40;  // any larger one gives the same double
struct Declined {};

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || (c & 0x80); }
bool starts_number(Text text) { return !text.empty() && (is_digit(text[0]) || text[0] == '.'); }

// Steps over digits, and gives them.
Text take_digits(Text& text) {
    const Text digits = text.substr(0, std::find_if_not(text.begin(), text.end(), is_digit) - text.begin());
    text.remove_prefix(digits.size());
    return digits;
}

bool take_one_of(Text& text, Text characters) {
    const bool is_there = !text.empty() && characters.find(text[0]) != Text::npos;
    text.remove_prefix(is_there);
    return is_there;
}

// The length of the number that the text starts with, or 0. Apple's library has no from_chars for
// doubles before macOS 26, and strtod's decimal mark follows the locale, so it is given none.
size_t read_number(Text text, double& value) {
    if (!starts_number(text.substr(text.substr(0, 1) == "-"))) return 0;
    Text rest = text;
    take_one_of(rest, "-");
    const size_t whole = take_digits(rest).size();
    std::string digits(text.substr(0, text.size() - rest.size()));
    const Text fraction = take_one_of(rest, ".") ? take_digits(rest) : Text();
    if (!whole && fraction.empty()) return 0;

    i64 exponent = 0;
    if (Text after = rest; take_one_of(after, "eE")) {
        const bool is_negative = after.substr(0, 1) == "-";
        take_one_of(after, "+-");
        const Text own = take_digits(after);
        for (char digit : own) exponent = std::min(10 * exponent + digit - '0', LARGEST_EXPONENT);
        if (is_negative) exponent = -exponent;
        if (!own.empty()) rest = after;
    }
    digits.append(fraction).append("e").append(std::to_string(exponent - (i64)fraction.size()));
    value = std::strtod(digits.c_str(), nullptr);
    return text.size() - rest.size();
}

struct Token {
    Text text;
    int arity;
    bool operator==(const Token& other) const { return arity == other.arity && text == other.text; }
};

struct TokenHash {
    size_t operator()(const Token& token) const {
        return std::hash<Text>()(token.text) + token.arity;
    }
};

// Collects the nodes of all the trees, in postfix order.
struct Builder {
    std::vector<Node> nodes;
    std::vector<Token> tokens;
    std::unordered_map<Token, int, TokenHash> numbers;

    void add(Text text, int arity, double value = 0) {
        const auto [entry, is_new] = numbers.try_emplace({text, arity}, (int)tokens.size());
        if (is_new) tokens.push_back({text, arity});
        Node node{};
        node.op = OP_CONSTANT;
        node.arity = std::max(arity, 0);
        node.label = entry->second;
        node.value = value;
        node.size = 1;
        for (int operand = 0; operand < arity; ++operand)
            node.size += nodes[nodes.size() - node.size].size;
        nodes.push_back(node);
    }

    void leaf(Text text) {
        double value = 0;
        if (read_number(text, value) == text.size())
            add(text, PLAIN_NUMBER, value);
        else
            add(text, 0);
    }

    // Numbers the last tree's nodes in prefix order. An operand's own follow those of earlier ones.
    void finish_tree(size_t first) {
        for (size_t at = nodes.size(); at-- > first;) {
            int stop = nodes[at].origin + nodes[at].size;
            for (size_t child = at - 1; stop > nodes[at].origin + 1; child -= nodes[child].size) {
                nodes[child].origin = stop -= nodes[child].size;
            }
        }
    }
};

struct Cursor {
    Text rest;

    // The next character that is not a space, or 0 at the end.
    char peek() {
        while (!rest.empty() && is_space(rest[0])) rest.remove_prefix(1);
        return rest.empty() ? 0 : rest[0];
    }

    Text take(size_t length) {
        const Text taken = rest.substr(0, length);
        rest.remove_prefix(length);
        return taken;
    }

    bool skip(char wanted) { return peek() == wanted && (take(1), true); }

    // One or more characters, less any spaces at their end.
    template <class Belongs>
    Text word(Belongs belongs) {
        peek();
        Text taken = take(std::find_if_not(rest.begin(), rest.end(), belongs) - rest.begin());
        while (!taken.empty() && is_space(taken.back())) taken.remove_suffix(1);
        if (taken.empty()) throw Declined{};
        return taken;
    }
};

// An operator that awaits its last operand, or a bracket that is still open.
struct Pending {
    Text name;  // empty for a plain bracket
    int operands;
    int rank = RANK_BRACKET;
};

void read_calls(Cursor& in, Builder& out) {
    std::vector<Pending> calls;
    while (true) {
        const Text name = in.word([](char c) { return c != '(' && c != ')' && c != ','; });
        if (in.skip('(')) {
            calls.push_back({name, 1});
            continue;
        }
        out.leaf(name);
        for (; !calls.empty() && in.skip(')'); calls.pop_back())
            out.add(calls.back().name, calls.back().operands);
        if (calls.empty()) return;
        if (!in.skip(',')) throw Declined{};
        ++calls.back().operands;
    }
}

void read_lisp(Cursor& in, Builder& out) {
    const auto in_atom = [](char c) { return c != '(' && c != ')' && !is_space(c); };
    std::vector<Pending> calls;
    do {
        if (!calls.empty() && calls.back().operands && in.skip(')')) {
            out.add(calls.back().name, calls.back().operands);
            calls.pop_back();
            continue;
        }
        if (!calls.empty()) ++calls.back().operands;
        if (in.skip('('))
            calls.push_back({in.word(in_atom), 0});
        else
            out.leaf(in.word(in_atom));
    } while (!calls.empty());
}

// The shunting-yard method, as in permprune_core/text/dialects/infix.py.
class AlgebraReader {
public:
    AlgebraReader(Cursor& in, Builder& out, bool signed_bases)
        : in(in), out(out), signed_bases(signed_bases) {}

    void read() {
        while (true) {
            operand();
            while (in.skip(')')) close();
            if (!in.peek()) break;
            if (in.skip(','))
                next_argument();
            else
                binary();
        }
        reduce(RANK_COMPARISON);
        if (!pending.empty()) throw Declined{};
    }

private:
    Cursor& in;
    Builder& out;
    const bool signed_bases;
    std::vector<Pending> pending;

    // The sign that comes next, with its rank, which is 0 if there is none.
    static Pending sign_at(Cursor cursor) {
        cursor.peek();
        for (const auto& [sign, rank] : BINARY_SIGNS) {  // the longer ones first
            if (cursor.rest.substr(0, sign.size()) == sign) return {sign, 2, rank};
        }
        return {};
    }

    // Signs and opening brackets, and then one leaf.
    void operand() {
        while (true) {
            const char next = in.peek();
            if (number()) return;
            if (next == '-' || next == '~') {
                pending.push_back({in.take(1), 1, RANK_PREFIX});
                if (next == '-' && in.peek() && starts_number(in.rest) && !is_base())
                    throw Declined{};
            } else if (in.skip('(')) {
                pending.push_back({{}, 1});
            } else if (starts_name(next)) {
                const Text name = in.word([](char c) { return starts_name(c) || is_digit(c); });
                if (!in.skip('(')) return out.add(name, 0);
                pending.push_back({name, 1});
            } else if (!in.skip('+')) {
                throw Declined{};
            }
        }
    }

    // Whether a number comes next that is raised to a power. In Python, its minus then stays
    // outside.
    bool is_base() {
        double value;
        return !signed_bases &&
               sign_at({in.rest.substr(read_number(in.rest, value))}).rank == RANK_POWER;
    }

    bool number() {
        double value;
        const size_t length = read_number(in.rest, value);
        if (!length || (in.rest[0] == '-' && is_base())) return false;
        out.add(in.take(length), PLAIN_NUMBER, value);
        return true;
    }

    void binary() {
        const Pending sign = sign_at(in);
        if (!sign.rank) throw Declined{};
        in.take(sign.name.size());
        reduce(sign.rank + (sign.rank == RANK_POWER || sign.rank == RANK_COMPARISON));
        const bool is_chained =
            sign.rank == RANK_COMPARISON && !pending.empty() && pending.back().rank == sign.rank;
        if (is_chained) throw Declined{};
        pending.push_back(sign);
    }

    void next_argument() {
        reduce(RANK_COMPARISON);
        if (pending.empty() || pending.back().name.empty()) throw Declined{};
        ++pending.back().operands;
    }

    void close() {
        reduce(RANK_COMPARISON);
        if (pending.empty()) throw Declined{};
        emit();
    }

    void reduce(int least_rank) {
        while (!pending.empty() && pending.back().rank >= least_rank) emit();
    }

    void emit() {
        if (!pending.back().name.empty()) out.add(pending.back().name, pending.back().operands);
        pending.pop_back();
    }
};

void read_tree(Text text, int grammar, Builder& out) {
    if (std::any_of(text.begin(), text.end(),
                    [](char c) { return (unsigned char)c < 32 && !is_space(c); }))
        throw Declined{};
    Cursor in{text};
    if (grammar == GRAMMAR_CALLS)
        read_calls(in, out);
    else if (grammar == GRAMMAR_LISP)
        read_lisp(in, out);
    else
        AlgebraReader(in, out, grammar == GRAMMAR_INFIX_WITH_SIGNED_BASES).read();
    if (in.peek()) throw Declined{};
}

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

// Delivers the nodes, the tokens with a NUL after each, and their arities. False if out of memory.
EXPORTED bool scan(const char* bytes, const i64* offsets, i64 count, i64 grammar, i64* lengths,
                   Deliver deliver) try {
    Builder out;
    for (i64 number = 0; number < count; ++number) {
        const size_t first = out.nodes.size();
        try {
            read_tree(Texts{bytes, offsets}[number], grammar, out);
            out.finish_tree(first);
        } catch (const Declined&) {
            out.nodes.resize(first);
        }
        lengths[number] = out.nodes.size() - first;
    }
    std::string names;
    std::vector<i64> arities;
    for (const Token& token : out.tokens) {
        names.append(token.text).push_back('\0');
        arities.push_back(token.arity);
    }
    deliver(out.nodes.data(), out.nodes.size() * sizeof(Node));
    deliver(names.data(), names.size());
    deliver(arities.data(), arities.size() * sizeof(i64));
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
