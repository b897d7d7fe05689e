// libstdc++: strings, streams, containers and exceptions.
#include <algorithm>
#include <codecvt>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <list>
#include <locale>
#include <map>
#include <sstream>
#include <stdexcept>
#include <unordered_map>
#include <vector>
using namespace std;

struct Noisy {
    const char *name;
    ~Noisy() { cout << "~" << name << ' '; }
};
struct First { virtual ~First() {} int first = 1; };
struct Second { virtual ~Second() {} int second = 2; };
struct Both : First, virtual Second {};
struct Custom : runtime_error { Custom() : runtime_error("custom") {} };

__attribute__((noinline)) static void fail(int kind) {
    Noisy noisy{"frame"};
    if (kind == 0) throw 7;
    if (kind == 1) throw "text";
    if (kind == 2) throw Both();
    if (kind == 3) throw Custom();
    if (kind == 4) vector<int>(2).at(kind);
    if (kind == 5) stoi("x");
    try { fail(0); } catch (...) { cout << "again "; throw; }
}

static void strings() {
    string a = "short", b(40, 'x'), c = a + ", " + b.substr(35) + '!';
    a += a;
    a.append(a, 2, 30).insert(3, "<>").erase(0, 1).replace(4, 2, "replacement");
    a.erase(a.begin() + 1);
    a.insert(a.end(), '$');
    b = c;
    b[0] = 'S';
    b.resize(20, '.');
    swap(a, c);
    reverse(a.begin(), a.end());
    for (char letter : string("abc")) b.push_back(letter);
    cout << a << ' ' << b << ' ' << c << ' ' << c.size() << ' ' << c.find("ace") << ' ' << c.rfind('r') << ' '
         << b.find_first_not_of("Shor") << ' ' << (int)b.find("none") << ' ' << (a < b) << (b == "b") << to_string(-12) << endl;
}

static void streams(const char *name) {
    cout << setw(6) << setfill('*') << 42 << left << setw(4) << "ab" << right << hex << showbase << 255 << ' ' << -1 << dec
         << ' ' << 1.5 << ' ' << 2.5f << fixed << setprecision(2) << ' ' << 3.14159 << boolalpha << true << (1LL << 40) << '\n';
    stringstream both;
    for (int i = 0; i < 30; i++) both << i * i << ' ';
    int sum = 0, number;
    while (both >> number) sum += number;
    cout << sum << both.eof() << both.str().size() << endl;
    istringstream in("ff 2.5 x,y");
    double real;
    string part;
    in >> hex >> number >> real >> ws;
    while (getline(in, part, ',')) cout << part << number << real;

    ifstream file(name, ios::binary | ios::ate);
    cout << file.is_open() << file.tellg();
    file.seekg(0);
    char head[4] = "";
    file.read(head, 3);
    cout << head << file.gcount() << string(istreambuf_iterator<char>(file), {}) << !ifstream("/absent") << endl;
    ostringstream copy;
    copy << ifstream(name).rdbuf();
    cout << copy.str();

    while (cin >> number) cout << '<' << number << '>';
    cin.clear();
    cin >> part;
    cin.ignore();
    cout << part << (char)cin.peek();
    while (getline(cin, part)) cout << '[' << part << ']';
    wostringstream wide;
    wide << L"wide " << 5;
    wstring_convert<codecvt_utf8<wchar_t>> converter;
    wstring decoded = converter.from_bytes("caf\xc3\xa9");
    cout << wide.str().size() << decoded.size() << converter.to_bytes(decoded) << endl;
}

static void containers() {
    map<int, int> ordered;
    unordered_map<string, int> hashed;
    unsigned seed = 1;
    for (int i = 0; i < 400; i++) {
        seed = seed * 1103515245 + 12345;
        if (seed >> 30) ordered[seed >> 8 & 63] = i; else ordered.erase(seed >> 8 & 63);
        if (i < 32) hashed[string(i % 11, 'k') + to_string(i)] = i;
    }
    for (auto &item : ordered) cout << item.first << ':' << item.second << ' ';
    for (auto item = ordered.rbegin(); item != ordered.rend(); ++item) cout << item->first << ' ';
    while (!ordered.empty()) cout << ordered.erase(ordered.begin()->first);
    for (auto &item : hashed) cout << item.second << ' ';
    list<int> items{3, 1, 2, 5};
    items.sort();
    items.reverse();
    items.pop_front();
    for (int item : items) cout << item;
    cout << endl;
}

int main(int argc, char **argv) {
    strings();
    streams(argv[1]);
    containers();
    for (int kind = 0; kind < 7; kind++) {
        try { fail(kind); }
        catch (int number) { cout << number; }
        catch (const char *text) { cout << text; }
        catch (Second &part) { cout << part.second << dynamic_cast<First &>(part).first; }
        catch (const exception &error) { cout << error.what(); }
        cout << endl;
    }
    cerr << "complaint" << endl;
    return 5;
}
